"""The client of pixmill, a daemon that runs image and tensor pipelines on a GPU.

client = pixmill.Client()
small = client.resize("photo.jpg", width=320, filter="area")

graph = pixmill.Input().crop(224, 224).normalize(scale=1 / 255).transpose(2, 0, 1)
for item in client.map(graph, paths):
    print(item.source, item.error or item.array.shape)

for batch in pixmill.Loader(graph, paths, batch_size=256, device="cuda"):
    x = torch.from_dlpack(batch.array)
"""

# ruff: noqa: E402
from ._descriptors import provide_operators as _provide_operators

_provide_operators()

from ._batch import Batch
from ._channel import Tls
from ._client import AsyncClient, Client
from ._cuda_array import CudaArray
from ._description import Description, Device, PipelineInfo, TensorInfo
from ._errors import (
    BadImage,
    BadRequest,
    Busy,
    DeadlineExceeded,
    Error,
    FailedPrecondition,
    InternalError,
    NotFound,
    OverLimit,
    Unauthenticated,
    Unavailable,
    UnknownHandle,
    UnknownPipeline,
    UnknownRegion,
    UnreadableFile,
)
from ._geometry import homography, rotation, similarity
from ._graph import Constant, Data, Graph, Input, one_of
from ._holdings import Handle
from ._loader import Loader
from ._local import LocalClient, local
from ._mix import Mix
from ._onnx import Network, from_onnx
from ._parameters import Parameter, choice, log_uniform, normal, per_item, uniform
from ._pipeline_file import save_pipeline
from ._placement import Placement
from ._pretrained import from_pretrained
from ._probe import FileInfo
from ._result import Item, Result, Stats
from ._tensors import Array, Quantization, Quantized
from ._torchvision import from_torchvision

__version__ = "0.1.0"

__all__ = [
    "Array",
    "AsyncClient",
    "BadImage",
    "BadRequest",
    "Batch",
    "Busy",
    "Client",
    "Constant",
    "CudaArray",
    "Data",
    "DeadlineExceeded",
    "Description",
    "Device",
    "Error",
    "FailedPrecondition",
    "FileInfo",
    "Graph",
    "Handle",
    "Input",
    "InternalError",
    "Item",
    "Loader",
    "LocalClient",
    "Mix",
    "Network",
    "NotFound",
    "OverLimit",
    "Parameter",
    "PipelineInfo",
    "Placement",
    "Quantization",
    "Quantized",
    "Result",
    "Stats",
    "TensorInfo",
    "Tls",
    "Unauthenticated",
    "Unavailable",
    "UnknownHandle",
    "UnknownPipeline",
    "UnknownRegion",
    "UnreadableFile",
    "choice",
    "from_onnx",
    "from_pretrained",
    "from_torchvision",
    "homography",
    "local",
    "log_uniform",
    "normal",
    "one_of",
    "per_item",
    "rotation",
    "save_pipeline",
    "similarity",
    "uniform",
]

# So that tracebacks and help() show the names that users write.
for _name in __all__:
    if isinstance(_public := globals()[_name], type) and issubclass(_public, Error):
        _public.__module__ = __name__

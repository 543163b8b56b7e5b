"""What a daemon says of itself."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._contract import Message
from ._tensors import type_of


@dataclass(frozen=True)
class Device:
    name: str
    platform: str
    gpu: bool
    memory_bytes: int
    queues: int
    healthy: bool


@dataclass(frozen=True)
class TensorInfo:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """-1 for an axis of any size."""
    image_file: bool
    joined: bool = False
    """Whether a batch joins this output's rows, as after join_rows."""


@dataclass(frozen=True)
class PipelineInfo:
    description: str
    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]


@dataclass(frozen=True)
class Description:
    version: str
    devices: list[Device]
    limits: dict[str, int]
    """By the name of the flag that sets each."""
    pipelines: dict[str, PipelineInfo]
    broken_pipelines: dict[str, str] = field(default_factory=dict)
    """By name, what is wrong with each file that does not load."""


def _tensors(infos: list[Message]) -> dict[str, TensorInfo]:
    return {x.name: TensorInfo(type_of(x), tuple(x.shape), x.image_file, x.joined) for x in infos}


def description_of(response: Message) -> Description:
    return Description(
        response.version,
        [
            Device(x.name, x.platform, x.gpu, x.memory_bytes, x.queues, x.healthy)
            for x in response.devices
        ],
        dict(response.limits),
        {
            x.name: PipelineInfo(x.description, _tensors(x.inputs), _tensors(x.outputs))
            for x in response.pipeline_info
        },
        dict(response.broken_pipelines),
    )

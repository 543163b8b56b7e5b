"""Labels each photo in a folder with an ImageNet classifier. It needs no PyTorch.

usage: label_photos.py FOLDER [MODEL.onnx [LABELS.txt]]

Without a model it downloads the weights of timm's ResNet-18, and writes resnet18.onnx. That needs
`pip install 'pixmill[daemon,hub,onnx]' safetensors`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import onnx
import pixmill
from onnx import helper, numpy_helper

RESNET = "timm/resnet18.a1_in1k"


def resnet_18(weights: dict[str, pixmill.Array]) -> onnx.ModelProto:
    """What PyTorch's exporter would make of these weights."""
    nodes: list[onnx.NodeProto] = []

    def node(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [f"t{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def layer(x: str, conv: str, norm: str, stride: int = 1) -> str:
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        x = node("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return node("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    x = node("Relu", layer("pixels", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = node("Relu", layer(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = layer(y, f"{block}.conv2", f"{block}.bn2")
        if stride > 1:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = node("Relu", node("Add", y, x))
    x = node(
        "Gemm", node("Flatten", node("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1
    )

    pixels = helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, ["N", 3, "H", "W"])
    scores = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, ["N", 1000])
    constants = [numpy_helper.from_array(w, name) for name, w in weights.items() if w.ndim]
    graph = helper.make_graph(nodes, "resnet18", [pixels], [scores], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


if not 1 < len(sys.argv) <= 4:
    sys.exit(__doc__)
if sys.argv[2:]:
    model = sys.argv[2]
    names = dict(enumerate(Path(sys.argv[3]).read_text().splitlines())) if sys.argv[3:] else {}
    square = pixmill.Input().resize(shorter_side=256, filter="linear_antialias").crop(224, 224)
    pixels = square.normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), scale=1 / 255)
else:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    model = "resnet18.onnx"
    onnx.save(resnet_18(load_file(hf_hub_download(RESNET, "model.safetensors"))), model)
    # timm's own files do not name ImageNet's classes.
    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())
    names = {int(index): name.split(",")[0] for index, name in config["id2label"].items()}
    pixels = pixmill.from_pretrained(RESNET)["pixel_values"].transpose(1, 2, 0)

chances = pixmill.from_onnx(model)(pixels, layout="hwc").softmax()
paths = sorted(path for path in Path(sys.argv[1]).iterdir() if path.is_file())
with pixmill.local() as client:
    for start in range(0, len(paths), 256):
        batch = client.batch(
            {"label": chances.argmax(), "chance": chances.max()}, paths[start:][:256]
        )
        for index, label, chance in zip(
            batch.indices, batch["label"], batch["chance"], strict=True
        ):
            print(f"{paths[start + index].name}: {names.get(label, label)} ({chance:.0%})")
        for error in batch.errors.values():
            print(f"skipped {error}", file=sys.stderr)

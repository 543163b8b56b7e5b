"""Whole networks in FLOAT16, on pixmill and on PyTorch. Each side runs in a process of its own."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from daemon import Array
from peer import host_micros
from rate_peers import import_peer, import_torch
from workload import median_of, require_close

# The relative L2 error against FLOAT32.
TOLERANCE = 1e-2
CHECKED_IMAGES = 2
UPSCALER_LAYERS, UPSCALER_CHANNELS, UPSCALE = 16, 64, 4


@dataclass(frozen=True)
class Network:
    name: str
    shape: tuple[int, int, int, int]
    """Of the input, as [N,H,W,C]. Both sides have it, and an output image, in that order."""


@dataclass(frozen=True)
class NetworkTiming:
    micros: float
    call_micros: float
    launches: int
    error: float


def _upscaler(torch: Any) -> Any:
    """As Real-ESRGAN's compact network, whose layers lie between a first and a last one."""
    nn, layers, inputs = torch.nn, [], 3
    for _ in range(UPSCALER_LAYERS + 1):
        layers += [nn.Conv2d(inputs, UPSCALER_CHANNELS, 3, padding=1), nn.PReLU(UPSCALER_CHANNELS)]
        nn.init.kaiming_normal_(layers[-2].weight, 0.25)  # Or the check would see only the input.
        nn.init.uniform_(layers[-1].weight, 0.1, 0.4)
        inputs = UPSCALER_CHANNELS
    layers += [nn.Conv2d(inputs, 3 * UPSCALE**2, 3, padding=1), nn.PixelShuffle(UPSCALE)]

    def forward(self: Any, x: Any) -> Any:
        return nn.Sequential.forward(self, x) + nn.functional.interpolate(x, scale_factor=UPSCALE)

    return type("Upscaler", (nn.Sequential,), {"forward": forward})(*layers)


def _prepared(torch: Any, network: Network) -> tuple[Any, Array, Array]:
    """The model, its input, and its FLOAT32 answer for the last few images."""
    torch.manual_seed(0)
    if network.name == "upscaler":
        model = _upscaler(torch).eval()
    else:
        resnet = import_peer("torchvision").models.resnet18().eval()
        model = import_peer("torch.fx.experimental.optimization").fuse(resnet)
    x = np.random.default_rng(1).random(network.shape, np.float32).astype(np.float16)
    with torch.no_grad():
        answer = model(torch.from_numpy(x[-CHECKED_IMAGES:]).float().permute(0, 3, 1, 2))
    return model, x, answer.numpy()


def pixmill_timing(
    seconds: float, network: Network, program: Path, flags: Sequence[str]
) -> NetworkTiming:
    import onnx
    import pixmill
    import torch

    model, x, expected = _prepared(torch, network)
    file, axes = io.BytesIO(), {"x": {0: "batch", 2: "height", 3: "width"}}
    example = (torch.zeros(1, 3, 32, 32),)
    names = {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(model, example, file, dynamic_axes=axes, dynamo=False, **names)
    net = pixmill.from_onnx(onnx.load_from_string(file.getvalue()), "float16")
    graph, is_image = net(pixmill.Input().transpose(0, 3, 1, 2)), expected.ndim == 4
    if is_image:
        graph, expected = graph.transpose(0, 2, 3, 1), expected.transpose(0, 2, 3, 1)
    os.environ["PIXMILLD"] = str(program)
    with pixmill.local(*flags) as client:
        held = client.upload(x)
        actual = client.download(client.keep(graph, held))[-CHECKED_IMAGES:]
        error = require_close(actual, expected, TOLERANCE, network.name, relative=True)

        def run() -> pixmill.Stats:
            return client.execute(graph, held, keep=True, placements=False).stats

        micros = median_of(lambda: run().kernel_micros)
        return NetworkTiming(micros, host_micros(run), run().launches, error)


def torch_micros(seconds: float, network: Network, device: str) -> float:
    torch = import_torch(device)
    model, x, expected = _prepared(torch, network)
    torch.backends.cudnn.benchmark = True
    model = model.to(device, torch.float16, memory_format=torch.channels_last)
    held = torch.from_numpy(x).to(device).permute(0, 3, 1, 2)
    with torch.inference_mode():
        actual = model(held)[-CHECKED_IMAGES:].cpu().numpy()
        require_close(actual, expected, TOLERANCE, f"PyTorch's {network.name}", relative=True)
        if device == "cpu":
            return host_micros(lambda: model(held))
        from torch_peers import cuda_micros

        return cuda_micros(lambda: model(held))

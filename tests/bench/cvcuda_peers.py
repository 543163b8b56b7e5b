"""CV-CUDA on the workloads of group V. It writes into tensors that exist already."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from peer import Peer, PeerCall
from rate_peers import import_peer
from torch_peers import Tensor, cuda_micros, on_device, to_host
from workload import Workload


class _Call:
    """One workload's tensors, and a method for each way that CV-CUDA has to do the work."""

    def __init__(self, workload: Workload) -> None:
        self.cv = import_peer("cvcuda")
        self.stream = self.cv.as_stream(torch.cuda.current_stream().cuda_stream)
        (self.fields,) = workload.steps[0].values()
        self.inputs = [on_device(source, "cuda") for source in workload.inputs]
        dtype = getattr(torch, workload.output_dtype)
        self.output = torch.zeros(workload.output_shape, dtype=dtype, device="cuda")
        self.source = self.wrap(self.inputs[0])
        planar = "transpose" in workload.steps[-1]
        self.target = self.wrap(self.output, "NCHW" if planar else "NHWC")

    def wrap(self, tensor: Tensor, layout: str = "NHWC") -> Any:
        if tensor.ndim == 2:
            tensor = tensor[..., None]
        return self.cv.as_tensor(tensor if tensor.ndim == 4 else tensor[None], layout)

    def into(self, name: str, *arguments: Any, **named: Any) -> Callable[[], object]:
        function = getattr(self.cv, f"{name}_into")
        return partial(function, self.target, self.source, *arguments, stream=self.stream, **named)

    def warp(self) -> Callable[[], object]:
        matrix = np.array(self.fields["matrix"], np.float32).reshape(-1, 3)
        flags = getattr(self.cv.Interp, self.fields["sampling"]["interpolation"])
        border = {"border_mode": self.cv.Border.CONSTANT, "border_value": np.zeros(1, np.float32)}
        name = "warp_affine" if len(matrix) == 2 else "warp_perspective"
        return self.into(name, matrix, flags, **border)

    def remap(self) -> Callable[[], object]:
        kinds = self.cv.Interp.LINEAR, self.cv.Interp.NEAREST, self.cv.Remap.ABSOLUTE
        return self.into("remap", self.wrap(self.inputs[1]), *kinds)

    def gaussian(self) -> Callable[[], object]:
        size, sigma = self.fields["size"], self.fields["sigma"]
        return self.into("gaussian", (size, size), (sigma, sigma), self.cv.Border.REFLECT101)

    def flip(self) -> Callable[[], object]:
        return self.into("flip", 1)

    def nchw(self) -> Callable[[], object]:
        return self.into("reformat")

    def float_fused(self) -> Callable[[], object]:
        _, _, height, width = self.output.shape
        whole = (width, height), self.cv.Interp.NEAREST, (0, 0)
        return self.into("resize_crop_convert_reformat", *whole, scale=self.fields["scale"])

    def float_in_two_steps(self) -> Callable[[], object]:
        planes = self.wrap(torch.empty_like(self.output, dtype=torch.uint8), "NCHW")

        def call() -> None:
            self.cv.reformat_into(planes, self.source, stream=self.stream)
            self.cv.convertto_into(self.target, planes, self.fields["scale"], stream=self.stream)

        return call

    def convert_color(self) -> Callable[[], object]:
        code = "YUV2RGB_NV12" if self.fields["source"] == "NV12" else "RGB2GRAY"
        return self.into("cvtcolor", getattr(self.cv.ColorConversion, code))

    def resize(self) -> Callable[[], object]:
        name, _, antialias = self.fields["filter"].partition("_")
        kind = getattr(self.cv.Interp, name)
        if antialias:
            return self.into("pillowresize", self.cv.Format.RGB8, kind)
        return self.into("resize", kind)

    def color_matrix(self) -> Callable[[], object]:
        twist = torch.zeros(3, 4, device="cuda")
        twist[:, :3] = torch.tensor(self.fields["matrix"]).reshape(3, 3)
        return self.into("color_twist", self.cv.as_tensor(twist, "HW"))

    def hue(self) -> Callable[[], object]:
        return self.into("adjust_hue", self.fields["shift"])

    def equalize(self) -> Callable[[], object]:
        return self.into("histogrameq")

    def clahe(self) -> Callable[[], object]:
        return self.into("clahe")

    def median_blur(self) -> Callable[[], object]:
        return self.into("median_blur", (self.fields["size"],) * 2)

    def dilate(self) -> Callable[[], object]:
        size = (self.fields["size"],) * 2
        return self.into("morphology", self.cv.MorphologyType.DILATE, size, (-1, -1))

    def bilateral(self) -> Callable[[], object]:
        numbers = (self.fields[name] for name in ("size", "sigma_color", "sigma_space"))
        return self.into("bilateral_filter", *numbers, self.cv.Border.REFLECT101)


# By the start of a case's name.
WAYS = {
    "warp": [_Call.warp],
    "remap": [_Call.remap],
    "gaussian": [_Call.gaussian],
    "flip": [_Call.flip],
    "nchw": [_Call.nchw],
    "float_nchw": [_Call.float_fused, _Call.float_in_two_steps],
    "gray": [_Call.convert_color],
    "nv12": [_Call.convert_color],
    "resize": [_Call.resize],
    "pillow": [_Call.resize],
    "color_matrix": [_Call.color_matrix],
    "hue": [_Call.hue],
    "equalize": [_Call.equalize],
    "clahe": [_Call.clahe],
    "median": [_Call.median_blur],
    "dilate": [_Call.dilate],
    "bilateral": [_Call.bilateral],
}


def _prepare(way: Callable[[_Call], Callable[[], object]], workload: Workload) -> PeerCall:
    tensors = _Call(workload)
    call = way(tensors)

    def output(span: range) -> Any:
        call()
        return to_host(tensors.output, span)

    return PeerCall(output, lambda: cuda_micros(call))


def cvcuda_peers(case: str) -> list[Peer]:
    (ways,) = (ways for start, ways in WAYS.items() if case.startswith(start))
    names = ["CV-CUDA"] if len(ways) == 1 else [f"CV-CUDA, {way.__name__}" for way in ways]
    return [Peer(name, partial(_prepare, way)) for name, way in zip(names, ways, strict=True)]

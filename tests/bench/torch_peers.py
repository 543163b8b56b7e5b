"""Peers that run on PyTorch's tensors: its own kernels, cuDNN, oneDNN and NPP."""

import functools
import statistics
from collections.abc import Callable
from typing import Any

import npp
import numpy as np
import reference
import torch
from daemon import Array
from peer import COPY_BYTES, Peer, PeerAbsent, PeerCall, core_count, host_micros
from sources import Source
from torch.nn import functional
from workload import Workload

Tensor = Any  # So that the types check with or without PyTorch installed.

CALLS_PER_SAMPLE = 8
SAMPLES = 7
LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
# TF32 gives about 3e-4, so this also shows that it was off.
FULL_PRECISION_TOLERANCE = 1e-4
CUDA_STREAM_NON_BLOCKING = 1


def on_device(source: Source, device: str) -> Tensor:
    distinct = torch.from_numpy(source.distinct).to(device)
    return distinct[torch.arange(source.shape[0], device=device) % len(distinct)].contiguous()


def to_host(tensor: Tensor, span: range) -> Array:
    return np.asarray(tensor[span.start : span.stop].cpu().numpy())


def _convolution(workload: Workload, layout: str, device: str) -> Callable[[], Tensor]:
    """`workload` is in NCHW, which PyTorch's indices follow whatever the layout in memory."""
    x, weights = (
        on_device(source, device).contiguous(memory_format=LAYOUTS[layout])
        for source in workload.inputs
    )
    return lambda: functional.conv2d(x, weights, padding=1)


def onednn_peers() -> list[Peer]:
    def prepare(layout: str, workload: Workload) -> PeerCall:
        if not torch.backends.mkldnn.is_available():
            raise PeerAbsent("this PyTorch was built without oneDNN")
        torch.set_num_threads(core_count())
        call = _convolution(workload, layout, "cpu")
        return PeerCall(
            lambda span: to_host(call(), span), lambda: host_micros(call), FULL_PRECISION_TOLERANCE
        )

    return [Peer(f"oneDNN {layout}", functools.partial(prepare, layout)) for layout in LAYOUTS]


def _device_micros(queue_calls: Callable[[], object]) -> float:
    """The median time of one call, where `queue_calls` queues CALLS_PER_SAMPLE of them."""
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(SAMPLES + 1)]
    queue_calls()  # Warms up, and lets the host get ahead of the device.
    marks[0].record()
    for mark in marks[1:]:
        queue_calls()
        mark.record()
    torch.cuda.synchronize()
    millis = statistics.median(marks[i].elapsed_time(marks[i + 1]) for i in range(SAMPLES))
    return float(millis) * 1000 / CALLS_PER_SAMPLE


def cuda_micros(call: Callable[[], object], try_graph: bool = False) -> float:
    """With `try_graph`, the better of plain launches and a CUDA graph's replay."""

    def queue_calls() -> None:
        for _ in range(CALLS_PER_SAMPLE):
            call()

    micros = _device_micros(queue_calls)
    if not try_graph or micros > 1000:
        return micros
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="relaxed")
    try:
        queue_calls()
    finally:
        graph.capture_end()
    return min(micros, _device_micros(graph.replay))


def _cuda_call(call: Callable[[], Tensor], try_graph: bool = False) -> PeerCall:
    return PeerCall(lambda span: to_host(call(), span), lambda: cuda_micros(call, try_graph))


class Cuda:
    """The peers on the first CUDA device. Use it from the thread that made it."""

    device = "cuda"

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise PeerAbsent("PyTorch finds no CUDA device")
        # A graph cannot be captured on the default stream.
        self._stream = torch.cuda.Stream()
        torch.cuda.set_stream(self._stream)
        torch.backends.cudnn.benchmark = True

    @functools.cached_property
    def _npp(self) -> npp.Npp:
        properties = torch.cuda.get_device_properties(torch.cuda.current_device())
        context = npp.StreamContext(
            stream=self._stream.cuda_stream,
            device=torch.cuda.current_device(),
            multiprocessors=properties.multi_processor_count,
            threads_per_multiprocessor=properties.max_threads_per_multi_processor,
            threads_per_block=1024,  # These two are the same on every CUDA device.
            shared_bytes_per_block=48 << 10,
            capability_major=properties.major,
            capability_minor=properties.minor,
            stream_flags=CUDA_STREAM_NON_BLOCKING,
        )
        return npp.Npp(context)

    def versions(self) -> str:
        try:
            npp_version = self._npp.version()
        except (PeerAbsent, OSError) as error:
            npp_version = f"absent ({error})"
        return (
            f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()},"
            f" CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}, NPP {npp_version}"
        )

    def copy_rate(self) -> float:
        """Bytes read and written per microsecond by a device-to-device copy."""
        source = torch.randint(256, (COPY_BYTES,), dtype=torch.uint8, device=self.device)
        target = torch.empty_like(source)
        # The best of three, since the first may find the device's clock at rest.
        return 2 * COPY_BYTES / min(cuda_micros(lambda: target.copy_(source)) for _ in range(3))

    def kernel_peers(self, name: str) -> list[Peer]:
        permute, concat = Peer("PyTorch", self._permute), Peer("PyTorch", self._concat)
        warp = Peer("NPP", self._npp_warp)
        return {
            "K1": [permute],
            "K2": [Peer("NPP", self._npp_transpose), permute],
            "K3": [permute],
            "K4.width": [concat],
            "K4.channel": [concat],
            "K5.float": [Peer("PyTorch", self._subtract)],
            "K6.plain": [warp],
            "K6.quantized": [warp],
            "K7": [warp],
            "K8": [
                Peer(f"PyTorch's resize of FLOAT32 {name}", functools.partial(self._resize, name))
                for name in LAYOUTS
            ],
        }.get(name, [])

    def cudnn_peers(self, mode: str) -> list[Peer]:
        """`mode` is FP32, TF32 or FP16."""

        def prepare(layout: str, workload: Workload) -> PeerCall:
            torch.backends.cudnn.allow_tf32 = mode != "FP32"
            call = _convolution(workload, layout, self.device)
            return PeerCall(
                lambda span: to_host(call(), span),
                lambda: cuda_micros(call, try_graph=True),
                FULL_PRECISION_TOLERANCE if mode == "FP32" else 0.05,
            )

        return [Peer(f"cuDNN {mode} {name}", functools.partial(prepare, name)) for name in LAYOUTS]

    def _inputs(self, workload: Workload) -> list[Tensor]:
        return [on_device(source, self.device) for source in workload.inputs]

    def _permute(self, workload: Workload) -> PeerCall:
        (x,) = self._inputs(workload)
        perm = workload.steps[0]["transpose"].get("perm", [1, 0])
        return _cuda_call(x.permute(perm).contiguous)

    def _concat(self, workload: Workload) -> PeerCall:
        parts, axis = self._inputs(workload), workload.steps[0]["concat"]["axis"]
        return _cuda_call(lambda: torch.cat(parts, axis))

    def _subtract(self, workload: Workload) -> PeerCall:
        a, b = self._inputs(workload)
        return _cuda_call(lambda: a - b)

    def _resize(self, layout: str, workload: Workload) -> PeerCall:
        (frames,) = self._inputs(workload)
        planes = frames.permute(0, 3, 1, 2).float().contiguous(memory_format=LAYOUTS[layout])
        size = workload.output_shape[2:]

        def call() -> Tensor:
            return functional.interpolate(planes, size, mode="bilinear", antialias=True)

        return PeerCall(
            lambda span: reference.normalize_planes(to_host(call(), span)),
            lambda: cuda_micros(call),
        )

    def _npp_transpose(self, workload: Workload) -> PeerCall:
        library = self._npp
        (frames,) = self._inputs(workload)
        _, height, width, _ = frames.shape
        output = frames.new_zeros(workload.output_shape)
        pairs = list(zip(frames, output, strict=True))

        def call() -> Tensor:
            for source, target in pairs:
                library.transpose(source.data_ptr(), target.data_ptr(), width, height)
            return output

        return _cuda_call(call, try_graph=True)

    def _npp_warp(self, workload: Workload) -> PeerCall:
        library = self._npp
        (frames,) = self._inputs(workload)
        count, height, width, channels = frames.shape
        # NPP leaves alone the pixels that come from outside the source.
        quantization = workload.inputs[0].quantization
        output = torch.full_like(frames, quantization.zero_point if quantization else 0)
        values = workload.steps[0]["warp"]["matrix"]
        kind = "Affine" if len(values) == 6 else "Perspective"
        matrix = torch.tensor(values, dtype=torch.float64, device=self.device)
        sources, targets = ([frame.data_ptr() for frame in batch] for batch in (frames, output))
        entries = npp.batch_table(kind, sources, targets, width * channels, matrix.data_ptr())
        table = torch.frombuffer(entries, dtype=torch.uint8).to(self.device)
        library.init_warp_batch(kind, table.data_ptr(), count)

        # The table holds bare addresses, so the call must keep their tensors alive.
        def call(_owners: tuple[Tensor, ...] = (frames, matrix)) -> Tensor:
            library.warp_batch(kind, table.data_ptr(), count, width, height)
            return output

        return _cuda_call(call)

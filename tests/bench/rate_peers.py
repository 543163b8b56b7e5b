"""End-to-end peers on PyTorch: torchvision with nvJPEG, and the bus.

They run in a process of their own, so that a crash or a hang in one costs only its figure.
PyTorch is imported there alone.
"""

import importlib
import itertools
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

import numpy as np
import reference
from daemon import Array
from peer import PeerAbsent
from workload import require_close

GRACE_SECONDS = 60
# A relative L2 error. nvJPEG upsamples chroma, and torchvision rounds, in ways of their own.
TOLERANCE = 0.1
FRAMES_PER_ROUND = 16

T = TypeVar("T")


class PeerProcess:
    """Starts on first use, and again after a failure."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._pid = 0

    def call(self, function: Callable[..., T], seconds: float, *arguments: Any) -> T:
        if self._pool is None:
            # Neither gRPC nor CUDA survives a fork.
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._pid = self._pool.submit(os.getpid).result(GRACE_SECONDS)
        try:
            return self._pool.submit(function, seconds, *arguments).result(seconds + GRACE_SECONDS)
        except PeerAbsent:
            raise
        except BrokenProcessPool:
            self._pool = None
            raise
        except BaseException:
            self.stop()  # After one error, CUDA may refuse everything.
            raise

    def stop(self) -> None:
        if self._pool is not None:
            if any(child.pid == self._pid for child in multiprocessing.active_children()):
                os.kill(self._pid, signal.SIGKILL)
            self._pool.shutdown(wait=False, cancel_futures=True)
            self._pool = None


def import_peer(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise PeerAbsent(str(error)) from None


def import_torch(device: str) -> Any:
    torch = import_peer("torch")
    if device == "cuda" and not torch.cuda.is_available():
        raise PeerAbsent("PyTorch finds no CUDA device")
    return torch


def rounds_per_second(one_round: Callable[[], object], seconds: float, device: str) -> float:
    """The host runs ahead of the device as far as the peer lets it, and waits only at the end."""
    finish = import_torch(device).cuda.synchronize if device == "cuda" else lambda: None
    for _ in range(2):
        one_round()
    finish()
    start, rounds = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        one_round()
        rounds += 1
    finish()
    return rounds / (time.perf_counter() - start)


def _decoder(device: str) -> Callable[[list[Any]], list[Any]]:
    io = import_peer("torchvision.io")
    return lambda batch: io.decode_jpeg(batch, mode=io.ImageReadMode.RGB, device=device)


def _best_rate(
    work: Callable[[list[Any]], Sequence[Any]],
    seconds: float,
    device: str,
    files: Sequence[bytes],
    batch_sizes: Sequence[int],
    first_result: Array,
) -> float:
    torch = import_torch(device)
    tensors = [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in files]

    def rate(size: int) -> float:
        batch = list(itertools.islice(itertools.cycle(tensors), size))
        results = work(batch)
        if device == "cuda":
            torch.cuda.synchronize()  # nvJPEG has a stream of its own.
        actual = np.asarray(results[0].cpu().numpy())
        require_close(actual, first_result, TOLERANCE, "the first photo", relative=True)
        return size * rounds_per_second(lambda: work(batch), seconds / len(batch_sizes), device)

    best = max(map(rate, batch_sizes))
    if device == "cuda":
        torch.cuda.empty_cache()  # The next row's daemon needs the memory.
    return best


def decode_rate(
    seconds: float, device: str, files: Sequence[bytes], batch_sizes: Sequence[int], first: Array
) -> float:
    """Photos a second, at the best of the batch sizes. `first` is the first one's [3,H,W]."""
    import_torch(device)
    return _best_rate(_decoder(device), seconds, device, files, batch_sizes, first)


def tensor_rate(
    seconds: float,
    device: str,
    files: Sequence[bytes],
    batch_sizes: Sequence[int],
    first: Array,
    shorter_side: int,
) -> float:
    """As decode_rate(), up to normalized tensors, of which `first` is the first."""
    torch, decode = import_torch(device), _decoder(device)
    transforms = import_peer("torchvision.transforms.v2.functional")
    mean, stddev = (
        torch.tensor(values[:3], device=device).view(3, 1, 1) * 255
        for values in (reference.MEAN, reference.STDDEV)
    )
    crop = list(first.shape[1:])

    def work(batch: list[Any]) -> Any:
        resized = (transforms.resize(x, [shorter_side], antialias=True) for x in decode(batch))
        squares = torch.stack([transforms.center_crop(image, crop) for image in resized])
        return squares.float().sub_(mean).div_(stddev)

    return _best_rate(work, seconds, device, files, batch_sizes, first)


def bus_rate(seconds: float, frame_bytes: int) -> float:
    """Frames a second that go to the device while as many come back, in pinned memory."""
    torch = import_torch("cuda")
    shape = FRAMES_PER_ROUND, frame_bytes
    sent = torch.randint(256, shape, dtype=torch.uint8).pin_memory()
    received = torch.zeros(shape, dtype=torch.uint8).pin_memory()
    arrived = torch.zeros(shape, dtype=torch.uint8, device="cuda")
    leaving = sent.to("cuda")
    torch.cuda.synchronize()
    up, down = torch.cuda.Stream(), torch.cuda.Stream()
    frames = list(zip(sent, arrived, leaving, received, strict=True))

    def one_round() -> None:
        for host_in, device_in, device_out, host_out in frames:
            with torch.cuda.stream(up):
                device_in.copy_(host_in, non_blocking=True)
            with torch.cuda.stream(down):
                host_out.copy_(device_out, non_blocking=True)

    # Each call blocks once the driver's queue is full, so the wait at the end is short.
    rate = FRAMES_PER_ROUND * rounds_per_second(one_round, seconds, "cuda")
    for copy in (arrived.cpu(), received):
        require_close(copy.numpy(), sent.numpy(), 0, "the copied frames")
    return rate

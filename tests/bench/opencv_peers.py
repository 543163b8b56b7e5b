"""OpenCV on all cores, as the peer of the kernels on a CPU."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from daemon import Array
from peer import Peer, PeerCall, core_count, host_micros
from workload import Workload

BAND_ROWS = 256


def _in_parts(workload: Workload, fill: Callable[[int | slice, Array], object]) -> PeerCall:
    """Shares frames or bands of rows among threads: transpose and subtract use only one."""
    output = np.empty(workload.output_shape, workload.output_dtype)
    parts: list[int | slice] = list(range(len(output)))
    if output.ndim == 2:
        parts = [slice(top, top + BAND_ROWS) for top in range(0, len(output), BAND_ROWS)]

    def run(pool: ThreadPoolExecutor) -> None:
        list(pool.map(lambda part: fill(part, output[part]), parts))

    def result(span: range) -> Array:
        with ThreadPoolExecutor(core_count()) as pool:
            run(pool)
        return output[span.start : span.stop]

    def median_micros() -> float:
        with ThreadPoolExecutor(core_count()) as pool:
            return host_micros(lambda: run(pool))

    return PeerCall(result, median_micros)


def _transpose(workload: Workload) -> PeerCall:
    source = workload.inputs[0].whole()
    if source.ndim == 2:
        return _in_parts(workload, lambda band, out: cv2.transpose(source[:, band], out))
    return _in_parts(workload, lambda frame, out: cv2.transpose(source[frame], out))


def _subtract(workload: Workload) -> PeerCall:
    a, b = (source.whole() for source in workload.inputs)
    return _in_parts(workload, lambda part, out: cv2.subtract(a[part], b[part], out))


def _warp(workload: Workload) -> PeerCall:
    frames = workload.inputs[0].whole()
    output = np.empty_like(frames)
    matrix = np.reshape(workload.steps[0]["warp"]["matrix"], (-1, 3))
    warp: Callable[..., object] = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective

    def run() -> Array:  # OpenCV's warps spread themselves over the cores.
        for frame, out in zip(frames, output, strict=True):
            warp(frame, matrix, (frame.shape[1], frame.shape[0]), out, cv2.INTER_LINEAR)
        return output

    return PeerCall(lambda span: run()[span.start : span.stop], lambda: host_micros(run))


OPENCV_PEERS = {
    "K1": Peer("OpenCV", _transpose),
    "K2": Peer("OpenCV", _transpose),
    "K5.float": Peer("OpenCV", _subtract),
    "K5.frames": Peer("OpenCV", _subtract),
    "K6.plain": Peer("OpenCV", _warp),
    "K7": Peer("OpenCV", _warp),
}

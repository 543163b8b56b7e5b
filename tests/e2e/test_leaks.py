"""No answer holds bytes of another request, although they all share workspace and staging."""

import io

import numpy as np
import pytest
from harness import Daemon
from PIL import Image
from raw import TRANSPOSE, Connection, SharedMemory, noise, request, span

POISONS = (0xA5, 0x3C)
X = noise(37, 53, 3)


def file_of(form, **options):
    file = io.BytesIO()
    Image.fromarray(noise(120, 90, 3)).save(file, form, **options)
    return file.getvalue()


def damaged(file):
    """Whole, cut short, and with its second half blanked but for the end."""
    half = len(file) // 2
    return [file, file[:half], file[:half] + bytes(len(file) - half - 12) + file[-12:]]


FILES = [file_of(form) for form in ("JPEG", "PNG", "WEBP", "TIFF")]
FILES.append(file_of("JPEG", progressive=True))
CASES = [
    (TRANSPOSE, X),
    (TRANSPOSE, noise(301, 303, 3)),
    ([{"warp": {"matrix": [1, 0, 30, 0, 1, -20], "width": 301, "height": 99}}], X),
    ([{"warp": {"matrix": [1, 0, 9000, 0, 1, 0]}}], X),
    ([{"resize": {"filter": "LINEAR", "width": 99, "height": 301, "fit": "CONTAIN"}}], X),
    ([{"inputs": ["x", "x"], "concat": {"axis": 1}}], X),
    ([{"encode": {"format": "PNG"}}], X),
    ([{"encode": {"format": "JPEG"}}], X),
    *(([{"decode": {}}], file) for whole in FILES for file in damaged(whole)),
]


@pytest.mark.parametrize("way", ["inline", "shared", "kept"])
def test_an_answer_does_not_depend_on_what_ran_before(way):
    with (
        Daemon(queues=1, allow_shared_memory="true") as daemon,
        Connection(daemon.address) as client,
        SharedMemory(1 << 20) as memory,
    ):
        output = {
            "inline": {},
            "shared": {"shared": span(client.register(memory), 0, memory.size)},
            "kept": {"keep": True},
        }[way]

        def answer_after(poison, steps, x):
            poisoned = request(TRANSPOSE, np.full((800, 800, 3), poison, np.uint8))
            client.Run(poisoned)
            poisoned.outputs.add(keep=True)
            client.release(client.Run(poisoned).outputs[0].handle)
            memory.bytes[:] = 0
            [answer] = client.RunStream(iter([request(steps, x, outputs=[output])]), timeout=120)
            answer.ClearField("stats")
            for tensor in answer.outputs:
                if handle := tensor.handle:
                    tensor.data = client.download(handle)
                    client.release(handle)
            assert answer.outputs or not memory.bytes.any()
            return answer, memory.bytes.tobytes()

        failures = 0
        for number, case in enumerate(CASES):
            first, second = (answer_after(poison, *case) for poison in POISONS)
            assert first == second, number
            assert first[0].error.reason in (0, first[0].error.BAD_IMAGE), first[0].error.message
            failures += first[0].HasField("error")
        assert failures >= len(FILES)

"""Small requests that ask for far too much are refused by name, before anything is spent."""

import io
import struct
import zlib

import pytest
from harness import Daemon
from PIL import Image
from raw import TRANSPOSE, Connection, message, noise, refused, request

DOT = noise(2, 2, 3)
DECODE = [{"decode": {}}]


def enlarge(side):
    return {"resize": {"filter": "NEAREST", "width": side, "height": side}}


def png_claiming(side):
    file = io.BytesIO()
    Image.fromarray(DOT).save(file, "PNG")
    png = file.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def corner_of(*steps):
    return [*steps, {"crop": {"width": 1, "height": 1}}]


WIDE_FILTER = {"filter2d": {"kernel": [0] + [1] * (301**2 - 1), "kernel_width": 301}}
KEEP = {"outputs": [{"keep": True}]}
CASES = {
    "max-steps": request(TRANSPOSE * 9999, DOT),
    "max-image-pixels": request(DECODE, png_claiming(60_000)),
    "max-tensor-bytes": request([enlarge(500_000)], DOT),
    "max-response-bytes": request([enlarge(9000)], DOT),
    "max-device-bytes": request([enlarge(15_000), enlarge(15_001)], DOT, **KEEP),
    "max-held-bytes": request([enlarge(15_000)], DOT, **KEEP),
    "max-queued-bytes": request(corner_of(*DECODE), png_claiming(12_000)),
    "max-work": request([enlarge(8000), WIDE_FILTER], DOT),
}


@pytest.fixture(scope="module")
def limited():
    mib = {"request": 1, "response": 128, "queued": 256, "held": 512, "device": 1024}
    sizes = {f"max_{name}_bytes": size << 20 for name, size in mib.items()}
    with (
        Daemon(max_work=10**13, **sizes) as daemon,
        Connection(daemon.address) as client,
    ):
        client.check()
        before = daemon.peak_kib()
        yield client
        assert daemon.peak_kib() - before < 64 << 10
        assert daemon.metric("pixmill_batch_size_count") == 1
        client.check()


@pytest.mark.parametrize("flag", CASES)
def test_a_request_past_a_limit(limited, flag):
    with refused("INVALID_ARGUMENT", flag):
        limited.Run(CASES[flag], timeout=20)


def test_an_upload_past_a_limit(limited):
    for size, flag in [(2**29 + 1, "max-held-bytes"), (2**40, "max-tensor-bytes")]:
        first = message("UploadRequest", tensor={"dtype": "UINT8", "shape": [size]})
        with refused("INVALID_ARGUMENT", flag):
            limited.Upload(iter([first]), timeout=20)


def test_a_message_past_the_limit(limited):
    with refused("RESOURCE_EXHAUSTED", str(1 << 20)):
        limited.Run(request(TRANSPOSE, noise(1024, 1024)), timeout=20)

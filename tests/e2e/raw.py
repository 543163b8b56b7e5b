"""The contract's calls with nothing between: no retries, no checks, one connection each."""

import contextlib
import mmap
import os
import secrets
import time

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from harness import BUILD

_FILES = descriptor_pb2.FileDescriptorSet.FromString((BUILD / "proto/pixmill.desc").read_bytes())
_POOL = descriptor_pool.DescriptorPool()
for _file in _FILES.file:
    _POOL.Add(_file)
_METHODS = next(file for file in _FILES.file if file.service).service[0].method
_TYPES = _POOL.FindEnumTypeByName("pixmill.v1.Tensor.DataType").values_by_number
_class_of = (
    getattr(message_factory, "GetMessageClass", None)
    or message_factory.MessageFactory(_POOL).GetPrototype
)

TRANSPOSE = [{"transpose": {}}]


def message(name, **fields):
    return json_format.ParseDict(
        fields, _class_of(_POOL.FindMessageTypeByName(f"pixmill.v1.{name}"))()
    )


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def tensor(array, **fields):
    made = message("Tensor", dtype=array.dtype.name.upper(), shape=list(array.shape), **fields)
    if not made.WhichOneof("content"):
        made.data = array.tobytes()
    return made


def array_of(output):
    return np.frombuffer(output.data, _TYPES[output.dtype].name.lower()).reshape(output.shape)


def request(steps, x, **fields):
    """`x` is an array, a file's bytes, a handle or a Tensor."""
    made = message("RunRequest", steps=steps, **fields)
    if isinstance(x, bytes):
        x = np.frombuffer(x, np.uint8)
    if isinstance(x, str):
        x = message("Tensor", handle=x)
    made.inputs["x"].CopyFrom(tensor(x) if isinstance(x, np.ndarray) else x)
    return made


def error_of(failure):
    return message("Error").FromString(dict(failure.trailing_metadata())["pixmill-error-bin"])


@contextlib.contextmanager
def refused(code, mentioning=""):
    with pytest.raises(grpc.RpcError) as failure:
        yield failure
    assert failure.value.code().name == code, failure.value.details()
    assert mentioning in failure.value.details()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


class Connection:
    """Its attributes are the RPCs: Run, Upload and so on."""

    def __init__(self, address, credentials=None, options=()):
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_receive_message_length", -1),
            ("grpc.use_local_subchannel_pool", 1),
            *options,
        ]
        self.channel = (
            grpc.secure_channel(address, credentials, options)
            if credentials
            else grpc.insecure_channel(address, options)
        )
        for method in _METHODS:
            sides = (method.client_streaming, method.server_streaming)
            call = getattr(self.channel, "_".join("stream" if s else "unary" for s in sides))(
                f"/pixmill.v1.Pixmill/{method.name}",
                lambda sent: sent if isinstance(sent, bytes) else sent.SerializeToString(),
                message(method.output_type.rpartition(".")[2]).FromString,
            )
            setattr(self, method.name, call)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def run(self, steps, x, **call):
        return array_of(self.Run(request(steps, x), timeout=120, **call).outputs[0])

    def check(self, **call):
        """Asserts that the daemon gives a right answer."""
        x = noise(6, 8, 3)
        np.testing.assert_array_equal(self.run(TRANSPOSE, x, **call), x.swapaxes(0, 1))

    def upload(self, array, **call):
        first = message("UploadRequest")
        first.tensor.CopyFrom(tensor(array))
        return self.Upload(iter([first]), **call).handle

    def download(self, handle):
        pieces = self.Download(message("DownloadRequest", handle=handle))
        return b"".join(piece.tensor.data for piece in pieces)

    def release(self, handle):
        self.Release(message("ReleaseRequest", handles=[handle]))

    def register(self, memory, offset=0, size=None, **call):
        size = memory.size - offset if size is None else size
        wanted = message("RegisterRegionRequest", key=memory.key, offset=offset, size=size)
        return self.RegisterRegion(wanted, **call).region

    def unregister(self, region, **call):
        self.UnregisterRegion(message("UnregisterRegionRequest", region=region), **call)

    def serving(self):
        check = self.channel.unary_unary("/grpc.health.v1.Health/Check")
        return check(b"", timeout=10) == b"\x08\x01"


class SharedMemory:
    def __init__(self, size):
        self.key, self.size = f"/pixmill-test-{secrets.token_hex(8)}", size
        self.file = os.open(f"/dev/shm{self.key}", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.ftruncate(self.file, size)
        self.bytes = np.frombuffer(mmap.mmap(self.file, size), np.uint8)

    def unlink(self):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"/dev/shm{self.key}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unlink()
        os.close(self.file)


def span(region, offset, size):
    return {"region": region, "offset": offset, "size": size}

"""Starts a pixmilld on loopback and calls it through the packaged descriptor set."""

import http.client
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import grpc
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Message = Any  # The classes are made at run time.
Step = dict[str, Any]  # A pixmill.v1.Step in its JSON form.

CALL_TIMEOUT_SECONDS = 120
START_TIMEOUT_SECONDS = 60
UPLOAD_CHUNK_BYTES = 2 << 20


class Quantization(NamedTuple):
    scale: float
    zero_point: int


@dataclass(frozen=True)
class Installation:
    """An unpacked package or a build folder."""

    root: Path

    def find(self, *candidates: str) -> Path:
        for candidate in candidates:
            if (self.root / candidate).is_file():
                return self.root / candidate
        raise FileNotFoundError(f"{self.root} has no {' or '.join(candidates)}")


class Contract:
    """The message classes of pixmill.v1."""

    def __init__(self, descriptor_set: Path) -> None:
        pool = descriptor_pool.DescriptorPool()
        files = descriptor_pb2.FileDescriptorSet.FromString(descriptor_set.read_bytes()).file
        for file in files:
            pool.AddSerializedFile(file.SerializeToString())
        factory: Any = message_factory
        # GetMessageClass replaced GetPrototype in protobuf 4.22.
        if hasattr(factory, "GetMessageClass"):
            make_class = factory.GetMessageClass
        else:
            make_class = factory.MessageFactory(pool).GetPrototype
        self.classes: dict[str, Any] = {
            message.name: make_class(pool.FindMessageTypeByName(f"{file.package}.{message.name}"))
            for file in files
            for message in file.message_type
        }

    def make(self, name: str, /, **fields: Any) -> Message:
        return self.classes[name](**fields)

    def tensor(self, array: Array) -> Message:
        return self.make(
            "Tensor", dtype=array.dtype.name.upper(), shape=array.shape, data=array.tobytes()
        )

    def array(self, tensor: Message, data: bytes) -> Array:
        dtype = self.classes["Tensor"].DataType.Name(tensor.dtype).lower()
        return np.frombuffer(data, dtype).reshape(tuple(tensor.shape))

    def request(
        self, inputs: Mapping[str, str | Array], steps: Sequence[Step], keep: bool = False
    ) -> Message:
        """A RunRequest whose inputs are handles or arrays."""
        request = json_format.ParseDict({"steps": list(steps)}, self.make("RunRequest"))
        for name, value in inputs.items():
            if isinstance(value, str):
                request.inputs[name].handle = value
            else:
                request.inputs[name].CopyFrom(self.tensor(value))
        if keep:
            request.outputs.add(keep=True)
        return request


def is_unimplemented(error: BaseException) -> bool:
    return isinstance(error, grpc.RpcError) and error.code() == grpc.StatusCode.UNIMPLEMENTED


def _two_free_ports() -> tuple[int, int]:
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        return first.getsockname()[1], second.getsockname()[1]


class Daemon:
    """A running pixmilld, until stop(). Its calls may be made from any thread."""

    def __init__(self, installation: Installation, flags: Sequence[str]) -> None:
        self.contract = Contract(
            installation.find("share/pixmill/pixmill.desc", "proto/pixmill.desc")
        )
        program = installation.find("bin/pixmilld")
        port, self._metrics_port = _two_free_ports()
        self.address = f"127.0.0.1:{port}"
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (stop() closes it)
        self._log_bytes_seen = 0
        self._folder = tempfile.TemporaryDirectory()
        self.socket_address = f"unix:{self._folder.name}/pixmill.sock"
        listen = [
            *("--listen", self.address, "--listen", self.socket_address),
            *("--metrics-listen", f"127.0.0.1:{self._metrics_port}"),
        ]
        self._process = subprocess.Popen(
            [program.absolute(), *listen, *flags], stdout=self._log, stderr=self._log
        )
        self._channel = grpc.insecure_channel(
            self.address,
            options=[
                ("grpc.max_receive_message_length", -1),
                ("grpc.max_send_message_length", -1),
                ("grpc.enable_http_proxy", 0),
            ],
        )
        self.run = self._method("unary_unary", "Run")
        self._release = self._method("unary_unary", "Release")
        self._upload = self._method("stream_unary", "Upload")
        self._download = self._method("unary_stream", "Download")
        try:
            self._await_port(port)
            self.description = self._method("unary_unary", "Describe")(
                self.contract.make("DescribeRequest"),
                timeout=START_TIMEOUT_SECONDS,
                wait_for_ready=True,
            )
        except BaseException:
            self.stop()
            raise

    def _method(self, kind: str, name: str) -> Any:
        return getattr(self._channel, kind)(
            f"/pixmill.v1.Pixmill/{name}",
            request_serializer=self.contract.classes[f"{name}Request"].SerializeToString,
            response_deserializer=self.contract.classes[f"{name}Response"].FromString,
        )

    def _await_port(self, port: int) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self.alive() and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.02)
        raise ChildProcessError(f"pixmilld did not start:\n{self.log_tail()}")

    def alive(self) -> bool:
        return self._process.poll() is None

    def log_tail(self) -> str:
        """The end of what it has logged since the last call."""
        self._log.seek(self._log_bytes_seen)
        text = self._log.read()
        self._log_bytes_seen += len(text)
        return text[-3000:].decode(errors="replace")

    def stop(self) -> None:
        self._channel.close()
        self._process.terminate()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._log.close()
        self._folder.cleanup()

    def compute(self, inputs: Mapping[str, str | Array], steps: Sequence[Step]) -> Array:
        response = self.run(self.contract.request(inputs, steps), timeout=CALL_TIMEOUT_SECONDS)
        return self.contract.array(response.outputs[0], response.outputs[0].data)

    def keep(self, inputs: Mapping[str, str | Array], steps: Sequence[Step]) -> Message:
        """The response of a request whose output stays in the daemon, for the caller to release."""
        request = self.contract.request(inputs, steps, keep=True)
        return self.run(request, timeout=CALL_TIMEOUT_SECONDS)

    def upload(self, array: Array, quantization: Quantization | None = None) -> str:
        data = array.tobytes()
        header = {
            "dtype": array.dtype.name.upper(),
            "shape": array.shape,
            "quantization": quantization._asdict() if quantization else None,
        }

        def messages() -> Iterator[Message]:
            for start in range(0, len(data), UPLOAD_CHUNK_BYTES):
                chunk = data[start : start + UPLOAD_CHUNK_BYTES]
                tensor = self.contract.make("Tensor", data=chunk, **({} if start else header))
                yield self.contract.make("UploadRequest", tensor=tensor)

        return str(self._upload(messages(), timeout=CALL_TIMEOUT_SECONDS).handle)

    def download(self, handle: str) -> Array:
        request = self.contract.make("DownloadRequest", handle=handle)
        parts = [part.tensor for part in self._download(request, timeout=CALL_TIMEOUT_SECONDS)]
        return self.contract.array(parts[0], b"".join(part.data for part in parts))

    def start_release(self, handles: Iterable[str]) -> grpc.Future:
        request = self.contract.make("ReleaseRequest", handles=list(handles))
        return self._release.future(request, timeout=CALL_TIMEOUT_SECONDS)

    def release(self, handles: Iterable[str]) -> None:
        self.start_release(handles).result()

    def cpu_seconds(self) -> float:
        """User and system time so far, of all threads."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self._process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def requests_served(self) -> float:
        return self.metric("pixmill_requests_total", 'code="OK"')

    def metric(self, name: str, label: str) -> float:
        """The sum of the series that have this name and label."""
        connection = http.client.HTTPConnection("127.0.0.1", self._metrics_port, timeout=10)
        try:
            connection.request("GET", "/metrics")
            page = connection.getresponse().read().decode()
        finally:
            connection.close()
        pattern = rf"^{name}\{{[^}}]*{label}[^}}]*\}} (\S+)"
        return sum(float(count) for count in re.findall(pattern, page, re.MULTILINE))

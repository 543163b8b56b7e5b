"""A daemon that serves HTTP, and two ways to call it: curl, and a bare socket."""

import http.client
import json
import socket
import subprocess
from dataclasses import dataclass

from harness import Daemon, free_addresses
from pipeline_files import write_pipeline

IMAGE_INPUT = [{"name": "image", "image_file": True, "example_shape": [64, 96]}]


def write_decoder(folder, name, *steps, **fields):
    write_pipeline(folder, name, inputs=IMAGE_INPUT, steps=[{"decode": {}}, *steps], **fields)


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    def refuses(self, status, words):
        assert (self.status, self.headers["content-type"]) == (status, "application/json"), self
        assert words in json.loads(self.body)["message"]
        return True


def curl(url, *options, body=None):
    """Gives the answer, whose status is 0 if there was none."""
    command = ["curl", "-q", "-sg", "--noproxy", "*", "--max-time", "120", *map(str, options), url]
    command += ["--write-out", '%{stderr}["%{http_code}", %{header_json}]']
    command += [] if body is None else ["--data-binary", "@-"]
    done = subprocess.run(command, input=body or b"", capture_output=True, check=False)
    status, headers = json.loads(done.stderr)
    return Answer(int(status), {name: values[0] for name, values in headers.items()}, done.stdout)


class Socket:
    """One connection, for what curl would not do."""

    def __init__(self, address, receive_bytes=None):
        host, port = address.split(":")
        self.socket = socket.socket()
        self.socket.settimeout(60)
        if receive_bytes:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_bytes)
        self.socket.connect((host, int(port)))
        self.send, self._file = self.socket.sendall, self.socket.makefile("rb")

    def post(self, name, body, length=None, headers=""):
        head = f"POST /v1/pipelines/{name} HTTP/1.1\r\nHost: a\r\n{headers}"
        self.send(f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)

    def answer(self, with_body=True):
        status = int(self._file.readline().split()[1])
        headers = {k.lower(): v for k, v in http.client.parse_headers(self._file).items()}
        length = int(headers.get("content-length", 0)) if with_body else 0
        return Answer(status, headers, self._file.read(length))

    def ended(self):
        return self._file.read(1) == b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()
        self.socket.close()


class HttpDaemon(Daemon):
    def __init__(self, pipelines, **settings):
        self.web = settings.setdefault("http_listen", free_addresses()[0])
        self.url = f"{'https' if 'tls_cert' in settings else 'http'}://{self.web}"
        super().__init__(pipelines=pipelines, **settings)

    def post(self, name, body, *options):
        return curl(f"{self.url}/v1/pipelines/{name}", *options, body=body)

    def connect(self, **options):
        return Socket(self.web, **options)

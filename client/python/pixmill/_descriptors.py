"""The contract as a FileDescriptorSet.

Any release of protobuf reads that, whereas generated modules need one as new as their protoc.
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def read_descriptors() -> bytes:
    """From the package if it was built, or else from the checkout around it."""
    package = Path(__file__).resolve().parent
    if (package / "contract.desc").exists():
        return (package / "contract.desc").read_bytes()
    if importlib.util.find_spec("grpc_tools"):
        protoc = [sys.executable, "-m", "grpc_tools.protoc"]
    elif shutil.which("protoc"):
        protoc = ["protoc"]
    else:
        raise ImportError("pixmill needs protoc or grpcio-tools to run from a checkout")
    with tempfile.TemporaryDirectory() as scratch:
        compiled = Path(scratch, "contract.desc")
        flags = ["-I.", "--include_imports", f"--descriptor_set_out={compiled}"]
        proto = package.parents[2] / "proto"
        subprocess.run([*protoc, *flags, "pixmill/v1/service.proto"], cwd=proto, check=True)
        return compiled.read_bytes()

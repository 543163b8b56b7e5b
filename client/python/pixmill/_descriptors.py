"""What comes from the contract: its FileDescriptorSet, and the source of the operators' methods.

Any release of protobuf reads such a set, whereas protoc's modules need one as new as their protoc.
A built package has both as files. In a checkout they are made anew, so that they follow proto/.
"""

import functools
import importlib
import importlib.util
import linecache
import shutil
import subprocess
import sys
import tempfile
import types
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_PROTO = (_PACKAGE / "../../../proto").resolve()


@functools.cache
def read_descriptors() -> bytes:
    if (_PACKAGE / "contract.desc").exists():
        return (_PACKAGE / "contract.desc").read_bytes()
    if importlib.util.find_spec("grpc_tools"):
        protoc = [sys.executable, "-m", "grpc_tools.protoc"]
    elif shutil.which("protoc"):
        protoc = ["protoc"]
    else:
        raise ImportError("pixmill needs protoc or grpcio-tools to run from a checkout")
    with tempfile.TemporaryDirectory() as scratch:
        compiled = Path(scratch, "contract.desc")
        flags = ["--include_imports", "--include_source_info", f"--descriptor_set_out={compiled}"]
        subprocess.run([*protoc, "-I.", *flags, "pixmill/v1/service.proto"], cwd=_PROTO, check=True)
        return compiled.read_bytes()


def generate_operators() -> str:
    """The source of _operators.py."""
    # Under a name that no module of the program has.
    generator = sys.modules["_pixmill_generator"] = types.ModuleType("_pixmill_generator")
    generator.__path__ = [str(_PROTO / "generator")]
    python = importlib.import_module("_pixmill_generator.python")
    return str(python.files(python.Contract(read_descriptors()))["_operators.py"])


def provide_operators() -> None:
    """In a checkout, from memory. A copy on disk is there for type checkers, and may be old."""
    if (_PACKAGE / "contract.desc").exists() and (_PACKAGE / "_operators.py").exists():
        return
    source, name = generate_operators(), f"{__package__}._operators"
    path = f"<generated {name}>"
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    module = sys.modules[name] = types.ModuleType(name)
    module.__package__ = __package__
    exec(compile(source, path, "exec"), vars(module))

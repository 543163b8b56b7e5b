"""Other people's tools, unchanged, with the commands that the docs give."""

import base64
import csv
import json
import os
import re
import shutil

import numpy as np
import pytest
from harness import BUILD, Daemon, pixmill
from rig import ROOT, output, tools, write_photo

# One short window, however unsteady the machine is.
BRIEFLY = "--measurement-interval 1000 --stability-percentage 999 -f result.csv"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    for name in ("imagenet", "letterbox", "thumbnail"):
        shutil.copy(ROOT / f"pipelines/{name}.json", folder)
    output(
        BUILD / "bin/pixmilld",
        "--check",
        "--pipelines",
        folder,
        "--cache-dir",
        BUILD / "tests/cache",
    )
    with Daemon(pipelines=folder, allow_shared_memory=True) as started:
        yield started


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_photo(tmp_path / "photo.jpg")


def sample(page, containing):
    samples = re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    (found,) = (text for text in samples if containing in text)
    return found


def shell(script, tool, daemon, **variables):
    variables["PATH"] = f"{tools(tool)}:{os.environ['PATH']}"
    return output("sh", "-ec", script.replace("127.0.0.1:50051", daemon.address), env=variables)


def letterboxed(daemon):
    done = pixmill("run", daemon.address, "--pipeline=letterbox", "-i", "photo.jpg", "-o", "x.npy")
    assert done.returncode == 0, done.stderr
    return np.load("x.npy")


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("imagenet", ""),
        ("imagenet", "-b 2 --streaming --async"),
        ("imagenet", "--shared-memory system"),
        ("thumbnail", ""),
        ("thumbnail", "-b 2 --shared-memory system --output-shared-memory-size 200000"),
    ],
)
def test_perf_analyzer_measures_a_pipeline(daemon, model, options):
    def failures():
        return daemon.metric("pixmill_requests_total") - daemon.metric(
            "pixmill_requests_total", '"OK"'
        )

    before = failures()
    script = sample("docs/triton.md", "perf_analyzer").replace("imagenet", model)
    shell(f"{script.rstrip()} {BRIEFLY} {options}", "perf-analyzer", daemon)
    with open("result.csv") as file:
        (row,) = csv.DictReader(file)
    parts = [f"Server Compute {part}" for part in ("Input", "Infer", "Output")]
    assert all(float(row[column]) > 0 for column in ("Inferences/Second", *parts)), row
    assert failures() == before
    assert daemon.metric("pixmill_regions") == 0


def test_grpcurl_runs_a_pipeline_once_its_limit_is_raised(daemon):
    assert (
        "letterbox"
        in json.loads(shell(sample("docs/protocol.md", "/Describe"), "grpcurl", daemon))[
            "pipelines"
        ]
    )
    script = sample("docs/protocol.md", "-max-msg-sz")
    shell(script, "grpcurl", daemon)
    with open("answer.json") as file:
        (tensor,) = json.load(file)["outputs"]
    assert base64.b64decode(tensor["data"]) == letterboxed(daemon).tobytes()
    with pytest.raises(AssertionError, match="larger than max"):
        shell(re.sub(r"-max-msg-sz \d+", "", script), "grpcurl", daemon)


def test_the_go_example_gets_a_tensor_of_over_4_mib(daemon, tmp_path):
    # Debian's gRPC stands in for the modules that `go mod tidy` would fetch.
    folder = shutil.copytree(ROOT / "examples/go", tmp_path / "src/example")
    shutil.copy("photo.jpg", folder)
    script = sample("docs/protocol.md", "go run").replace("cd examples/go", f"cd {folder}")
    script = re.sub(r"^go (mod|install) .*$", "", script, flags=re.M)
    printed = shell(
        script.replace("../../proto", str(ROOT / "proto")),
        "go",
        daemon,
        GO111MODULE="off",
        CGO_ENABLED="0",
        GOPATH=f"{tmp_path}:{BUILD}/tools/go/usr/share/gocode",
        GOCACHE=str(BUILD / "tools/go/cache"),
    )
    assert printed == f"FLOAT32 [3 640 640], mean {letterboxed(daemon).mean(dtype=float):.4f}\n"
    assert output(tools("go") / "gofmt", "-l", folder / "main.go") == ""


def test_java_gets_a_class_for_each_message(tmp_path):
    protos = sorted((ROOT / "proto/pixmill/v1").glob("*.proto"))
    output("protoc", "-I", ROOT / "proto", "--java_out=.", *protos)
    classes = {path.stem for path in (tmp_path / "pixmill/v1").glob("*.java")}
    assert {"RunRequest", "Step", "Tensor", "ServiceProto"} <= classes

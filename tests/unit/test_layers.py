"""Holds the includes to the arrows of docs/architecture.md."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ARROWS = {
    "server/base": [],
    "server/codec": ["server/base"],
    "server/plan": ["server/base", "kernels", "messages"],
    "server/ops": ["server/plan", "server/codec"],
    "server/batch": ["server/base"],
    "server/device": ["server/base", "kernels"],
    "server/metrics": ["server/base"],
    "server/engine": ["server/plan", "server/batch", "server/device", "server/metrics"],
    "server/tune": ["server/engine"],
    "server/gateway": ["server/engine", "server/codec"],
    "server/rpc": ["server/gateway"],
    "server/pipeline": ["server/engine", "server/codec", "common"],
    "server/http": ["server/gateway", "server/pipeline"],
    "server/triton": ["server/rpc", "server/pipeline"],
    "client": ["messages", "common"],
    "common": ["messages"],
    "kernels": [],
}
WITH_GRPC = {"server/rpc", "server/triton", "client"}
ONLY_IN = {r"CL/": {"server/device"}, r"grpc|.*\.grpc\.pb\.h": WITH_GRPC}


def reachable(folder):
    return {folder}.union(*(reachable(target) for target in ARROWS.get(folder, [])))


def layer_of(include):
    if include.endswith(".pb.h"):
        return "messages"
    return next((folder for folder in ARROWS if include.startswith(folder + "/")), None)


def test_every_folder_has_its_arrows():
    folders = {f"server/{path.name}" for path in (ROOT / "server").iterdir() if path.is_dir()}
    assert folders <= set(ARROWS)


@pytest.mark.parametrize("folder", ["server/plan", "server/batch", "server/engine"])
def test_the_generic_layers_name_no_file_format(folder):
    files = list((ROOT / folder).iterdir())
    assert files
    for path in files:
        words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", path.read_text())
        assert not re.findall(r"jpe?g|huffman|png|webp|tiff", words, re.I), path


@pytest.mark.parametrize("folder", ARROWS)
def test_a_folder_includes_only_what_its_arrows_lead_to(folder):
    files = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".cc", ".h", ".cl")]
    assert files
    for path in files:
        for include in re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.M):
            assert layer_of(include) in reachable(folder) | {None}, f"{path}: {include}"
            for pattern, folders in ONLY_IN.items():
                assert folder in folders or not re.match(pattern, include), f"{path}: {include}"


@pytest.mark.parametrize("folder", sorted(set(ARROWS) - WITH_GRPC - {"kernels", "server/batch"}))
def test_no_other_folder_links_grpc(folder):
    text = (ROOT / folder / "CMakeLists.txt").read_text()
    linked = " ".join(re.findall(r"target_link_libraries\((.*?)\)", text, re.S))
    assert linked
    assert not re.search(r"(?i)grpc|pixmill_(stubs|rpc|triton|\w*client|cli)\b", linked)

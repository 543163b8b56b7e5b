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
    "server/rpc": ["server/engine"],
    "server/pipeline": ["server/engine", "server/codec", "npy"],
    "server/triton": ["server/rpc", "server/pipeline"],
    "client": ["messages", "npy"],
    "npy": ["messages"],
    "kernels": [],
}
ONLY_IN = {"CL/": {"server/device"}, "grpcpp/": {"server/rpc", "server/triton", "client"}}


def reachable(folder):
    return {folder}.union(*(reachable(target) for target in ARROWS.get(folder, [])))


def layer_of(include):
    if include.endswith(".pb.h"):
        return "messages"
    return next((folder for folder in ARROWS if include.startswith(folder + "/")), None)


def test_every_folder_has_its_arrows():
    folders = {f"server/{path.name}" for path in (ROOT / "server").iterdir() if path.is_dir()}
    assert folders <= set(ARROWS)


@pytest.mark.parametrize("folder", ARROWS)
def test_a_folder_includes_only_what_its_arrows_lead_to(folder):
    files = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".cc", ".h", ".cl")]
    assert files
    for path in files:
        for include in re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.M):
            assert layer_of(include) in reachable(folder) | {None}, f"{path}: {include}"
            for prefix, folders in ONLY_IN.items():
                assert folder in folders or not include.startswith(prefix), f"{path}: {include}"

"""The archive that `./dev.sh package` made, unpacked far from the checkout."""

import re
import tarfile
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, TRANSPOSE, Daemon, execute, pixmill
from PIL import Image


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    name = "-".join(execute(BUILD / "bin/pixmill", "--version").stdout.split())
    archive = BUILD / f"{name}.tar.gz"
    assert archive.stat().st_size < 40e6
    folder = tmp_path_factory.mktemp("package")
    with tarfile.open(archive) as contents:
        contents.extractall(folder)
    return (folder / name).rename(folder / "moved elsewhere")


@pytest.mark.parametrize("program", ["pixmill", "pixmilld"])
def test_only_the_c_and_cpp_runtimes_come_from_the_host(root, program):
    found = dict(re.findall(r"(\S+)\.so\S* => (.+)", execute("ldd", root / "bin" / program).stdout))
    from_host = {name for name, path in found.items() if not path.startswith(str(root))}
    assert from_host == {"libc", "libm", "libstdc++", "libgcc_s"}
    assert "(RPATH)" not in execute("readelf", "-d", root / "bin" / program).stdout


def test_it_carries_the_contract_and_the_licences(root):
    for name in (
        "LICENSE",
        "share/pixmill/pixmill.desc",
        "share/pixmill/pixmill/v1/service.proto",
        "share/doc/libgrpc29/copyright",
    ):
        assert (root / name).stat().st_size > 0


def test_it_leaves_the_cpp_library_out(root):
    assert not [*root.rglob("*.a"), *root.rglob("*.h")]


def test_it_turns_a_photo(root, pixels):
    with Daemon(root=root, cache_dir=Path.cwd() / "cache") as daemon:
        arguments = ["-s", TRANSPOSE, "-i", "in.png", "-o", "out.png"]
        assert pixmill("run", daemon.address, *arguments, root=root).stderr == ""
    np.testing.assert_array_equal(Image.open("out.png"), pixels.swapaxes(0, 1))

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


def is_under_the_gpl(notice):
    """Of a Debian copyright file. One that is machine-readable may offer a choice of licences."""
    main = re.search(r"^Files:\s+\*\s(?:.+\n)*?License: (.+)", notice.read_text(), re.M)
    if not main:
        return "GNU General Public" in notice.read_text()
    return all(re.match("A?GPL", licence) for licence in main[1].split(" or "))


def test_it_ships_no_gpl_library(root):
    assert is_under_the_gpl(Path("/usr/share/doc/libjbig0/copyright"))
    libraries = {path.name for path in (root / "lib").iterdir()} - {"libpixmill-stubs.so"}
    owners = execute("dpkg-query", "--search", *(f"*/{name}" for name in libraries)).stdout
    packages = set(re.findall(r"^([^:\s]+):", owners, re.M))
    assert {"libtiff6", "libgif7", "libavif15", "liblcms2-2", "libdeflate0"} <= packages
    notices = [root / "share/doc" / package / "copyright" for package in packages]
    assert not [notice for notice in notices if is_under_the_gpl(notice)]


def test_tiff_and_avif_work_with_its_own_libraries(root, pixels):
    Image.fromarray(pixels).save("in.tiff", compression="tiff_lzw")
    execute("avifenc", "--lossless", "in.png", "in.avif")
    with Daemon(root=root, cache_dir=Path.cwd() / "cache") as daemon:
        written = pixmill("encode", daemon.address, "in.png", "own.avif", "--lossless", root=root)
        assert written.stderr == ""
        for name in ("in.tiff", "in.avif", "own.avif"):
            assert pixmill("decode", daemon.address, name, "out.npy", root=root).stderr == ""
            np.testing.assert_array_equal(np.load("out.npy"), pixels)
        loaded = Path(f"/proc/{daemon.process.pid}/maps").read_text()
    assert f"{root}/lib/libavif" in loaded
    assert "libjbig" not in loaded


def test_it_leaves_the_cpp_library_out(root):
    assert not [*root.rglob("*.a"), *root.rglob("*.h")]


def test_it_turns_a_photo(root, pixels):
    with Daemon(root=root, cache_dir=Path.cwd() / "cache") as daemon:
        arguments = ["-s", TRANSPOSE, "-i", "in.png", "-o", "out.png"]
        assert pixmill("run", daemon.address, *arguments, root=root).stderr == ""
    np.testing.assert_array_equal(Image.open("out.png"), pixels.swapaxes(0, 1))

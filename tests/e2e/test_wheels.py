"""The wheels that `./dev.sh package` made, in a clean environment far from the checkout."""

import json
import re
import signal
import sys

import numpy as np
import pytest
from harness import BUILD, TRANSPOSE, Daemon, execute, pixmill
from PIL import Image

PROGRAM = """
import json, pixmill
with pixmill.local() as client:
    batch = client.batch(pixmill.Input().decode().transpose(), ["in.png", b"junk", "in.png"])
    print(json.dumps([batch.array.tolist(), list(map(int, batch.indices)), list(batch.errors)]))
"""


def succeed(*command, **options):
    done = execute(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheels():
    version = succeed(BUILD / "bin/pixmill", "--version").split()[1]
    (client,) = BUILD.glob(f"pixmill-{version}-*.whl")
    (daemon,) = BUILD.glob(f"pixmill_daemon-{version}-*.whl")
    return client, daemon


@pytest.fixture(scope="module")
def venv(tmp_path_factory, wheels):
    folder = tmp_path_factory.mktemp("wheels") / "an environment"
    succeed(sys.executable, "-m", "venv", folder)
    pip = [folder / "bin/pip", "--disable-pip-version-check", "install", "--no-compile"]
    # With no index, the daemon can only be this build's, and only the extra asks for it.
    succeed(*pip, "grpcio", "numpy", "protobuf", env={"PYTHONPATH": ""})
    succeed(
        *pip, "--no-index", "--find-links", BUILD, f"{wheels[0]}[daemon]", env={"PYTHONPATH": ""}
    )
    return folder


@pytest.fixture(scope="module")
def tree(venv):
    (folder,) = venv.glob("lib/*/site-packages/pixmill_daemon")
    return folder


def test_the_tag_covers_what_the_binaries_need(wheels, tree):
    promised = int(re.search(r"-py3-none-manylinux_2_(\d+)_", wheels[1].name)[1])
    symbols = succeed("objdump", "-T", *tree.glob("bin/*"), *tree.glob("lib/*.so*"))
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols))) <= promised


def test_it_carries_its_libraries_and_licences(tree):
    for name in ("LICENSE", "share/doc/libgrpc29/copyright", "lib/libpixmill_reader.so"):
        assert (tree / name).stat().st_size > 0
    found = dict(re.findall(r"(\S+)\.so\S* => (.+)", succeed("ldd", tree / "bin/pixmilld")))
    from_host = {name for name, path in found.items() if not path.startswith(str(tree))}
    assert from_host == {"libc", "libm", "libstdc++", "libgcc_s"}


def test_the_commands_are_the_programs_themselves(venv, pixels):
    with Daemon(root=venv) as daemon:  # Which ends it by SIGTERM, and expects status 0.
        arguments = ["-s", TRANSPOSE, "-i", "in.png", "-o", "out.png"]
        assert pixmill("run", daemon.address, *arguments, root=venv).stderr == ""
        daemon.process.send_signal(signal.SIGHUP)  # It would end a Python that stood in between.
        assert pixmill("run", daemon.address, *arguments, root=venv).returncode == 0
    np.testing.assert_array_equal(Image.open("out.png"), pixels.swapaxes(0, 1))


def test_a_batch_needs_nothing_else(venv, pixels, tmp_path):
    # The PATH is the linker's, which PoCL runs. It has no pixmilld, unlike the environment's.
    bare = {"PATH": "/usr/bin", "PIXMILLD": "", "PYTHONPATH": "", "XDG_CACHE_HOME": str(tmp_path)}
    rows, indices, failed = json.loads(succeed(venv / "bin/python", "-c", PROGRAM, env=bare))
    np.testing.assert_array_equal(rows, [pixels.swapaxes(0, 1)] * 2)
    assert (indices, failed) == ([0, 2], [1])

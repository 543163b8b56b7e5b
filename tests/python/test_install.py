"""The package installs from a wheel, from a source archive and from a git URL."""

import shutil
import sys
import zipfile

import pytest
from conftest import ROOT
from harness import BUILD, execute

# With no protoc on the PATH, so that it can only use what was installed.
PROGRAM = """
import pathlib, pixmill
assert pathlib.Path(pixmill.__file__).with_name("py.typed").exists()
assert "def transpose" in pathlib.Path(pixmill.__file__).with_name("_operators.py").read_text()
print(pixmill.__file__, pixmill.Client().transpose([[1, 2]]).tolist())
"""

TYPED_PROGRAM = """
import pixmill
from PIL import Image
client, picture = pixmill.Client(), Image.open("photo.png")
client.add(picture, picture)
client.upload([picture, picture])
client.concat([picture, "photo.png", client.upload(picture)], axis=1)
pixmill.Input().concat([pixmill.Input("b"), picture])
client.run(pixmill.Input("a").flip(), {"a": picture})
client.run(pixmill.Input().gamma(pixmill.uniform(1, 2)).mean(axes=0), picture, seed=1)
sizes = [item.source.size for item in client.map(pixmill.Input().flip(), [picture])]
"""


def succeed(*command, **options):
    ended = execute(*command, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture
def checkout(tmp_path):
    """A repository of the working tree's files, whether or not they are committed."""
    root = tmp_path / "checkout"
    for folder in ("client/python", "proto"):
        shutil.copytree(ROOT / folder, root / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("LICENSE", ".gitignore"):  # hatchling follows the second.
        shutil.copy(ROOT / file, root)
    git = ["git", "-C", root, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        succeed(*git, *arguments)
    return root


def git_url(checkout):
    return f"git+{checkout.as_uri()}#subdirectory=client/python"


@pytest.mark.parametrize("source", ["wheel", "archive", "git"])
def test_it_installs_beside_the_systems_packages(source, checkout, tmp_path, daemon):
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    built, site = tmp_path / "built", tmp_path / "site"
    if source == "wheel":
        succeed(*pip, "wheel", *offline, "-w", built, checkout / "client/python")
    elif source == "archive":
        hatchling = [sys.executable, "-m", "hatchling"]
        succeed(*hatchling, "build", "-t", "sdist", "-d", built, cwd=checkout / "client/python")
        shutil.rmtree(checkout / "proto")
    package = git_url(checkout) if source == "git" else next(built.iterdir())
    succeed(*pip, "install", *offline, "--no-compile", "--target", site, package)
    shutil.rmtree(checkout)
    variables = {"PYTHONPATH": str(site), "PIXMILL_ADDRESS": daemon.address, "PATH": ""}
    printed = succeed(sys.executable, "-B", "-c", PROGRAM, env=variables, cwd=tmp_path)
    assert printed == f"{site}/pixmill/__init__.py [[1], [2]]\n"


@pytest.mark.registry
def test_the_source_archive_builds_with_hatchling_alone(checkout, tmp_path):
    python = tmp_path / "venv/bin/python"
    succeed(sys.executable, "-m", "venv", tmp_path / "venv")
    succeed(python, "-m", "pip", "install", "--quiet", "build", "hatchling")
    succeed(python, "-m", "build", "--sdist", "-o", tmp_path / "sdist", checkout / "client/python")
    shutil.rmtree(checkout)
    shutil.unpack_archive(next((tmp_path / "sdist").iterdir()), tmp_path / "source")
    (source,) = (tmp_path / "source").iterdir()
    succeed(python, "-m", "build", "--wheel", "--no-isolation", source, env={"PATH": ""})
    with zipfile.ZipFile(next((source / "dist").iterdir())) as wheel:
        made = {"pixmill/_operators.py", "pixmill/contract.desc", "pixmill/LICENSE"}
        assert made <= set(wheel.namelist())


@pytest.mark.registry
def test_the_tests_pass_with_the_latest_releases(checkout, tmp_path):
    python = tmp_path / "venv/bin/python"
    succeed(sys.executable, "-m", "venv", tmp_path / "venv")
    for_tests = ["pytest", "pillow", "opencv-python-headless", "mypy"]
    succeed(python, "-m", "pip", "install", "--quiet", git_url(checkout), *for_tests)
    succeed(python, "-m", "mypy", "--strict", "-c", TYPED_PROGRAM, cwd=tmp_path)
    pytest_command = [python, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    tests = ROOT / "tests/python"
    succeed(*pytest_command, tests, "--ignore", __file__, env={"PIXMILL_BUILD": str(BUILD)})

"""The Debian package, installed into a throwaway Debian 12 where no systemd runs."""

import numpy as np
import pytest
from containers import Container, buildah
from harness import BUILD
from rig import assert_is_imagenet_tensor, output, write_photo

UNIT = "usr/lib/systemd/system/pixmill.service"
INSTALL = ["apt-get", "install", "-y", "-qq", "--no-install-recommends"]


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (path,) = folder.glob("pixmill_*.deb")
    return path


@pytest.fixture(scope="module")
def machine(deb):
    buildah("base")
    with Container("pixmill-base", "--env=DEBIAN_FRONTEND=noninteractive") as container:
        (container.root / "pixmill.deb").write_bytes(deb.read_bytes())
        container.output("apt-get", "update", "-qq")
        container.output(*INSTALL, "systemd")
        container.output(*INSTALL, "/pixmill.deb")
        container.output("pixmilld", "--version")  # Its own dependencies are enough.
        container.output(*INSTALL, "pocl-opencl-icd")
        yield container


def test_it_recommends_a_driver(deb):
    assert "pocl-opencl-icd" in output("dpkg-deb", "--field", deb, "Recommends")


def test_systemd_accepts_and_enables_the_service(machine):
    verified = machine.execute("systemd-analyze", "verify", f"/{UNIT}")
    assert (verified.returncode, verified.stderr) == (0, "")
    assert machine.output("systemctl", "is-enabled", "pixmill").strip() == "enabled"


def test_every_setting_that_it_suggests_is_a_flag(machine):
    lines = (machine.root / "etc/default/pixmill").read_text().splitlines()
    names = [line[1:].partition("=")[0] for line in lines if line.startswith("#PIXMILL_")]
    usage = machine.output("pixmilld", "--help")
    assert names
    assert [name for name in names if f"{name})" not in usage] == []


def test_the_service_runs_the_main_job(machine):
    settings = [line.partition("=") for line in (machine.root / UNIT).read_text().splitlines()]
    unit = {key: value for key, _, value in settings}
    variables = [value for key, _, value in settings if key == "Environment"]
    user = unit["User"]
    machine.output("install", "-d", "-o", user, f"/var/cache/{unit['CacheDirectory']}")
    photo = write_photo(machine.root / "photo.jpg")
    as_systemd = [f"--user={user}", *(f"--env={variable}" for variable in variables)]
    with machine.serving(unit["ExecStart"], options=as_systemd):
        machine.output("pixmill", "run", "--pipeline=imagenet", "-i/photo.jpg", "-o/tensor.npy")
    assert_is_imagenet_tensor(np.load(machine.root / "tensor.npy"), photo)


def test_an_upgrade_keeps_the_settings_and_a_purge_leaves_nothing(machine):
    settings = machine.root / "etc/default/pixmill"
    settings.write_text("PIXMILL_DEVICE=gpu\n")
    machine.output("systemctl", "disable", "pixmill")
    machine.output("dpkg", "--install", "/pixmill.deb")
    assert settings.read_text() == "PIXMILL_DEVICE=gpu\n"
    assert machine.execute("systemctl", "is-enabled", "pixmill").stdout.strip() == "disabled"

    machine.output("dpkg", "--purge", "pixmill")
    folders = ["/etc", "/usr", "/var/cache", "/var/lib/systemd"]
    assert machine.output("find", *folders, "-name", "*pixmill*") == ""

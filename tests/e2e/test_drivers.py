"""How the daemon finds NVIDIA's driver, for which other drivers stand in."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import TRANSPOSE, Daemon, execute, failed_start, pixmill

OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
NVIDIA = "libnvidia-opencl.so.1"


@pytest.fixture(scope="module")
def pocl():
    return re.search(r"libpocl\.so\.2 .*=> (.+)", execute("/sbin/ldconfig", "-p").stdout)[1]


@pytest.fixture
def host(tmp_path):
    """Gives the environment of a host with this file as NVIDIA's, and these in .icd files."""

    def environment(nvidia, *listed):
        libraries, vendors = tmp_path / "lib", tmp_path / "vendors"
        libraries.mkdir()
        vendors.mkdir()
        (libraries / NVIDIA).symlink_to(nvidia)
        for number, library in enumerate(listed):
            (vendors / f"{number}.icd").write_text(f"{library}\n")
        return {
            "LD_LIBRARY_PATH": str(libraries),
            "OPENCL_VENDOR_PATH": str(vendors),  # In place of /etc/OpenCL/vendors.
            "OCL_ICD_VENDORS": "",
        }

    return environment


def devices(env):
    """Whether each is Oclgrind's, in the order of their indices."""
    listed = failed_start("--device", "99", env=env)
    return ["Oclgrind" in name for name in re.split(r"\[\d+\] ", listed.split("lists")[1])[1:]]


def test_it_works_with_no_icd_file(host, pocl, pixels):
    # PoCL looks for its parts beside its own file, so it comes in as an empty library's need.
    assert execute("cc", "-shared", "-o", "stand-in.so", "-Wl,--no-as-needed", pocl).returncode == 0
    with Daemon(env=host(Path("stand-in.so").absolute())) as daemon:
        done = pixmill("run", daemon.address, "-s", TRANSPOSE, "-i", "in.npy", "-o", "out.npy")
    assert done.stderr == ""
    np.testing.assert_array_equal(np.load("out.npy"), pixels.swapaxes(0, 1))


def test_listed_devices_keep_their_indices(host, pocl):
    # Oclgrind calls itself a GPU, which the loader would put first.
    assert devices(host(OCLGRIND, pocl)) == [False, True]


@pytest.mark.parametrize("listed", [NVIDIA, OCLGRIND])
def test_it_is_not_listed_twice(host, listed):
    assert devices(host(OCLGRIND, listed)) == [True]


def test_a_users_choice_of_drivers_stands(host, pocl):
    env = host(OCLGRIND, pocl)
    assert devices(env | {"OCL_ICD_VENDORS": env["OPENCL_VENDOR_PATH"]}) == [False]


def test_with_no_device_it_says_what_to_install(host):
    said = failed_start(env=host(Path(__file__)))  # A driver that does not load.
    for advice in ("no OpenCL device", "NVIDIA", "pocl-opencl-icd", "pip install"):
        assert advice in said

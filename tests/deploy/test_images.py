"""The images that deploy/images.sh built, started as an engine would start them."""

import os
from pathlib import Path

import numpy as np
import pytest
from containers import Container, image_config
from rig import assert_is_imagenet_tensor, write_photo

USER = 10001


def read_only(image, tmp_path, *options):
    """buildah has no --read-only, so this covers each folder that the image's user could write."""
    (empty := tmp_path / "empty").mkdir()
    covers = [f"--volume={empty}:{path}:ro" for path in ("/tmp", "/var/tmp", "/run/lock")]
    return Container(image, *covers, *options)


@pytest.mark.parametrize("image", ["pixmill:cpu", "pixmill:gpu"])
def test_only_the_cache_is_writable(image, tmp_path):
    config = image_config(image)
    assert config["User"] == f"{USER}:{USER}"  # Kubernetes can only verify a number.
    assert list(config["Volumes"]) == ["/var/cache/pixmill"]
    with read_only(image, tmp_path) as container:
        kernel = ["-regex", r"/\(proc\|sys\|dev\)", "-prune", "-o"]
        found = container.execute("find", "/", *kernel, "!", "-type", "l", "-writable", "-print")
        assert found.stdout.split() == ["/var/cache/pixmill"]
        assert (container.root / "var/cache/pixmill").stat().st_uid == USER


def test_the_cpu_image_serves_the_main_job_and_stops_cleanly(tmp_path):
    config = image_config("pixmill:cpu")
    kind, *health_check = config["Healthcheck"]["Test"]
    assert kind == "CMD"
    (data := tmp_path / "data").mkdir()
    os.chown(data, USER, USER)
    photo = write_photo(data / "photo.jpg")
    with read_only("pixmill:cpu", tmp_path, f"--volume={data}:/data") as container:
        assert container.execute(*health_check).returncode == 1
        with container.serving(*config["Entrypoint"]) as pid:
            assert Path(f"/proc/{pid}").stat().st_uid == USER
            container.output(*health_check)
            files = ["-i", "/data/photo.jpg", "-o", "/data/tensor.npy"]
            container.output("pixmill", "run", "--pipeline", "imagenet", *files)
        assert container.output("ls", "/var/cache/pixmill/programs")
    assert_is_imagenet_tensor(np.load(data / "tensor.npy"), photo)


def test_the_gpu_image_refuses_to_start_without_a_gpu(tmp_path):
    # Nothing mounts a driver here, so this holds on a machine with a GPU too.
    with read_only("pixmill:gpu", tmp_path) as container:
        done = container.execute(*image_config("pixmill:gpu")["Entrypoint"])
    assert done.returncode == 1
    assert "no GPU found" in done.stderr


def test_the_gpu_image_asks_for_nvidias_driver():
    assert "NVIDIA_DRIVER_CAPABILITIES=compute,utility" in image_config("pixmill:gpu")["Env"]
    with Container("pixmill:gpu") as container:
        done = container.execute("env", "LD_DEBUG=libs", "pixmilld")
    assert "find library=libnvidia-opencl.so.1" in done.stderr

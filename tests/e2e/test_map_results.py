"""What `pixmill map` replaces, what it skips, and how it meets a full daemon."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, TRANSPOSE, Daemon, environment, pixmill
from numpy.testing import assert_array_equal
from PIL import Image
from raw import eventually

FLIP = '[{"flip": {"vertical": true}}]'
NOT_OURS = "exists, and is not known to be an unchanged result of this job"


@pytest.fixture(autouse=True)
def folder(pixels):
    os.mkdir("photos")
    for name in "ab":
        shutil.copy("in.png", f"photos/{name}.png")


def run(daemon, *flags, steps=TRANSPOSE, folders=("photos", "out")):
    return pixmill("map", daemon.address, "-s", steps, "--format=png", *folders, *flags)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_originals_in_the_output_folder_are_kept_unless_asked(daemon, pixels):
    os.mkdir("photos/2024")
    Image.fromarray(~pixels).save("photos/2024/a.png")
    done = run(daemon, folders=["photos", "photos/2024"])
    assert done.returncode == 1
    assert f"photos/a.png: photos/2024/a.png {NOT_OURS}" in done.stderr
    assert_array_equal(Image.open("photos/2024/a.png"), ~pixels)
    assert_array_equal(Image.open("photos/2024/b.png"), pixels.swapaxes(0, 1))
    assert run(daemon, "--overwrite", folders=["photos", "photos/2024"]).returncode == 0
    assert_array_equal(Image.open("photos/2024/a.png"), pixels.swapaxes(0, 1))


def test_swapped_folders_and_other_jobs_replace_nothing(daemon, pixels):
    shrink = '[{"resize": {"filter": "NEAREST", "width": 8}}]'
    assert run(daemon, steps=shrink).returncode == 0
    assert run(daemon, steps=shrink, folders=["out", "smaller"]).returncode == 0
    os.mkdir("others")
    Image.fromarray(~pixels).save("others/a.png")
    before = contents(".")
    for steps, folders in [
        (shrink, ["out", "photos"]),
        (FLIP, ["smaller", "out"]),
        (FLIP, ["photos", "out"]),
        (shrink, ["others", "out"]),
    ]:
        done = run(daemon, steps=steps, folders=folders)
        assert (done.returncode, NOT_OURS in done.stderr) == (1, True)
        assert contents(".") == before


def test_a_rerun_follows_its_inputs_and_keeps_an_edited_result(daemon, pixels):
    run(daemon)
    Image.fromarray(~pixels).save("photos/a.png")
    with open("out/b.png", "r+b") as result:
        result.seek(100)
        result.write(b"edit")
    edited = Path("out/b.png").read_bytes()
    done = run(daemon, "--priority=low", folders=[Path("photos").absolute(), "./out/"])
    assert done.stdout.startswith("1 done, 1 failed")
    assert_array_equal(Image.open("out/a.png"), ~pixels.swapaxes(0, 1))
    assert Path("out/b.png").read_bytes() == edited
    assert sorted(os.listdir("out")) == ["a.png", "b.png"]


def test_results_without_a_mark_are_taken_over_if_they_are_the_same(daemon, pixels):
    run(daemon, folders=["photos", "first"])
    shutil.copytree("first", "out", copy_function=shutil.copyfile)
    assert run(daemon).stdout.startswith("2 done, 0 failed")
    Image.fromarray(~pixels).save("photos/a.png")
    assert run(daemon).stdout.startswith("2 done, 0 failed")


def test_a_link_is_not_replaced_or_written_through(daemon):
    os.mkdir("out")
    Path("out/a.png").symlink_to("../in.png")
    Path("out/b.png").symlink_to("/nowhere/b.png")
    before = contents(".")
    assert run(daemon).stderr.count(NOT_OURS) == 2
    assert contents(".") == before


def test_a_killed_run_can_be_run_again(daemon, pixels):
    names = [f"photos/{i}.png" for i in range(100)]
    for name in names:
        shutil.copy("in.png", name)
    command = [BUILD / "bin/pixmill", "map", "--address", daemon.address, "-s", TRANSPOSE]
    flags = ["--format=png", "--concurrency=1", "photos", "out"]
    with subprocess.Popen(command + flags, env=environment()) as killed:
        eventually(Path("out/0.png").exists)
        killed.kill()
    for name in names:
        Image.fromarray(~pixels).save(name)
    assert run(daemon).stdout.startswith("102 done, 0 failed")
    assert_array_equal(Image.open("out/0.png"), ~pixels.swapaxes(0, 1))


def test_skip_existing_writes_only_what_is_missing(daemon):
    steps = '[{"name": "t", "transpose": {}}, {"name": "f", "flip": {"vertical": true}}]'
    os.mkdir("out")
    for name in ("a.t", "a.f", "b.t"):
        Path(f"out/{name}.png").write_text("mine")
    before, requests = contents("out"), daemon.metric("pixmill_requests_total")
    done = run(daemon, "--skip-existing", "-o", "t", "-o", "f", steps=steps)
    assert (done.returncode, done.stderr) == (0, "photos/a.png: skipped: its result exists\n")
    assert daemon.metric("pixmill_requests_total") == requests + 1
    assert contents("out").items() > before.items()
    again = run(daemon, "--skip-existing", "-o", "t", "-o", "f", steps=steps)
    assert again.stdout.startswith("0 done, 0 failed, 2 skipped")
    assert run(daemon, "--skip-existing", "--overwrite").returncode == 2


def test_skip_existing_is_not_misled_by_a_file_of_another_format(daemon):
    os.mkdir("out")
    shutil.copy("in.npy", "out/a.npy")
    arguments = ["-s", '[{"encode": {}}]', "--skip-existing", "photos", "out"]
    assert pixmill("map", daemon.address, *arguments).stdout.startswith("2 done")
    requests = daemon.metric("pixmill_requests_total")
    assert pixmill("map", daemon.address, *arguments).stdout.startswith("0 done")
    assert daemon.metric("pixmill_requests_total") == requests


def test_images_are_told_by_their_content_and_the_rest_are_named(daemon, pixels):
    kinds = {"a.jfif": "JPEG", "c.jpe": "JPEG", "d": "PNG", "e.img": "WEBP", "f.scan": "TIFF"}
    for name, kind in (kinds | {"b.NEF": "TIFF", "g.gif": "GIF"}).items():
        Image.fromarray(pixels).save(f"photos/{name}", kind)
    shutil.copy("in.npy", "photos/h.array")
    Image.fromarray(pixels).save("photos/i.dib", "BMP")
    Path("photos/j.mp4").write_bytes(b"\0\0\0\x14ftypisom\0\0\0\0mp41")
    os.mkfifo("photos/pipe")
    Path("photos/loop").symlink_to(".")
    skipped = {
        "photos/b.NEF": "a camera's raw file",
        "photos/j.mp4": "not an image or a .npy file",
        "photos/loop": "a link to a folder",
        "photos/pipe": "not a regular file",
    }
    done = run(daemon)
    assert done.stderr.splitlines() == [f"{file}: skipped: {why}" for file, why in skipped.items()]
    assert sorted(os.listdir("out")) == [f"{stem}.png" for stem in ["a.jfif", *"abcdefghi"]]
    report = json.loads(run(daemon, "--json").stdout)
    assert (report["done"], report["skipped"]) == (10, 4)
    assert {each["file"]: each["reason"] for each in report["skipped_files"]} == skipped


def test_a_long_list_of_skipped_files_is_cut_short(daemon):
    os.mkdir("labels")
    for i in range(103):
        Path(f"labels/{i}.txt").touch()
    done = run(daemon, folders=["labels", "out"])
    assert (done.returncode, done.stderr.count(".txt: skipped: not an image")) == (2, 100)
    assert "and 3 more" in done.stderr


def test_files_that_fill_the_daemon_wait_for_each_other():
    Image.new("RGB", (2000, 1500), "teal").save("large.png")
    for i in range(18):
        shutil.copy("large.png", f"photos/{i}.png")
    with Daemon(max_queued_bytes="64MiB") as small:
        done = run(small, "--retry-seconds=0", steps='[{"crop": {"width": 4, "height": 4}}]')
        assert (done.stderr, len(os.listdir("out"))) == ("", 20)
        assert small.metric("pixmill_requests_total", 'code="RESOURCE_EXHAUSTED"') > 0
    assert_array_equal(Image.open("out/17.png"), np.full((4, 4, 3), (0, 128, 128)))

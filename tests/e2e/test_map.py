"""`pixmill map`, and pipelines from the command."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import TRANSPOSE, Daemon, closed_port, pixmill
from numpy.testing import assert_array_equal
from PIL import Image

PAIR = {
    "format_version": 1,
    "description": "Darker, twice.",
    "inputs": [
        {"name": "image", "image_file": True},
        {"name": "less", "dtype": "UINT8", "shape": [-1]},
    ],
    "steps": [
        {"name": "decoded", "inputs": ["image"], "decode": {}},
        {"name": "pixels", "inputs": ["decoded", "less"], "subtract": {}},
        {"name": "file", "encode": {}},
    ],
    "outputs": [{"name": "pixels"}, {"name": "file"}],
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    (folder / "pair.json").write_text(json.dumps(PAIR))
    with Daemon(pipelines=folder, allow_shared_memory=True) as running:
        yield running


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    for name in ("face-align", "letterbox", "thumbnail"):
        shutil.copy(Path(__file__).parents[2] / f"pipelines/{name}.json", folder)
    with Daemon(pipelines=folder) as running:
        yield running


@pytest.fixture(autouse=True)
def folder(pixels):
    os.makedirs("photos/more")
    for name in ("a.png", "b.png", "more/c.PNG", ".hidden.png"):
        shutil.copy("in.png", f"photos/{name}")
    shutil.copy("in.npy", "photos/a.npy")
    Path("photos/notes.txt").write_text("no image")
    np.save("ten.npy", np.uint8([10]))


def written(folder="out"):
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


def test_each_file_gets_a_result_of_its_own(daemon, pixels):
    done = pixmill("map", daemon.address, "-s", TRANSPOSE, "photos", "out")
    assert done.returncode == 0
    assert done.stderr.startswith("photos/notes.txt: skipped: ")
    assert done.stdout.startswith("4 done, 0 failed, 1 skipped")
    assert written() == ["a.npy.npy", "a.png.npy", "b.npy", "more/c.npy"]
    for name in written():
        assert_array_equal(np.load(f"out/{name}"), pixels.swapaxes(0, 1))


def test_results_inside_the_folder_are_not_taken_for_inputs(daemon, pixels):
    for _ in range(2):
        pixmill("map", daemon.address, "-s", TRANSPOSE, "--format=png", "photos", "photos/out")
    assert written("photos/out") == ["a.npy.png", "a.png.png", "b.png", "more/c.png"]
    assert_array_equal(Image.open("photos/out/b.png"), pixels.swapaxes(0, 1))
    assert pixmill("map", daemon.address, "-s", TRANSPOSE, "photos", "./photos/").returncode == 2


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(daemon, *arguments):
    before = contents()
    done = pixmill("map", daemon.address, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert contents() == before
    return done.stderr


@pytest.mark.parametrize(
    "work,name",
    [
        (["-p", "thumbnail"], "x.jpg"),
        (["-p", "letterbox"], "x.npy"),
        (["-p", "letterbox", "-o", "tensor", "-o", "pixels"], "x.pixels.npy"),
        (["-s", TRANSPOSE, "--format", "png"], "x.png"),
        (["-s", '[{"encode": {"format": "WEBP"}}]'], "x.webp"),
    ],
)
def test_a_result_never_replaces_an_input(shipped, work, name):
    os.makedirs("n/b/b")
    for path in ("n/b/a.png", "n/b/b/x.png", f"n/b/{name}"):
        shutil.copy("in.png", path)
    assert f"replace the input n/b/{name};" in refusal(shipped, *work, "n/b", "n")


def test_an_input_is_known_by_any_path(daemon):
    work = ["-s", TRANSPOSE, "--format", "png"]
    assert "input photos/b.png;" in refusal(daemon, *work, "photos", "new/../photos")
    os.mkdir("out")
    Path("out/more").symlink_to("../photos")
    shutil.copy("in.png", "photos/c.png")
    assert "input photos/c.png;" in refusal(daemon, *work, "photos", "out")
    Path("photos/link.png").symlink_to("../in.png")
    shutil.copy("in.png", "photos/in.png")
    assert "input photos/link.png;" in refusal(daemon, *work, "photos", ".")
    assert "input photos/link.png;" in refusal(daemon, *work, "--overwrite", "photos", ".")
    shutil.copy("ten.npy", "c.npy")
    work = ["-s", '[{"add": {}}]', "-i", "c.npy"]
    assert "input c.npy;" in refusal(daemon, *work, "photos/more", ".")


def test_results_may_go_beside_inputs_that_they_spare(daemon):
    os.makedirs("photos/more/more")
    shutil.copy("in.png", "photos/more/more/c.png")
    assert pixmill("map", daemon.address, "-s", TRANSPOSE, "photos/more", "photos").returncode == 0
    assert written("photos/more") == ["c.PNG", "c.npy", "more/c.png"]


def test_a_pipelines_step_can_be_picked(shipped):
    flags = "-p letterbox -o pixels photos/more out --format png"
    assert pixmill("map", shipped.address, *flags.split()).stderr == ""
    flags = "-p letterbox -o pixels -o tensor photos/more out"
    assert pixmill("map", shipped.address, *flags.split()).stderr == ""
    assert written() == ["c.pixels.npy", "c.png", "c.tensor.npy"]
    assert_array_equal(Image.open("out/c.png"), np.load("out/c.pixels.npy"))
    assert np.load("out/c.tensor.npy").shape == (3, 640, 640)


@pytest.mark.parametrize("in_json", [False, True])
def test_named_steps_can_be_picked(daemon, pixels, in_json):
    steps = [{"name": "t", "transpose": {}}, {"name": "f", "flip": {"vertical": True}}]
    work = [json.dumps(steps), "-o", "t", "-o", "f"]
    if in_json:
        work = [json.dumps({"steps": steps, "outputs": [{"name": "t"}, {}]})]
    pixmill("map", daemon.address, "-s", *work, "--format=png", "photos/more", "out")
    assert written() == ["c.f.png", "c.t.png"]
    assert_array_equal(Image.open("out/c.t.png"), pixels.swapaxes(0, 1))
    assert_array_equal(Image.open("out/c.f.png"), pixels.swapaxes(0, 1)[::-1])


@pytest.mark.parametrize(
    "work,cause",
    [
        (["-p", "letterbox", "--format", "png"], "is FLOAT32; pick a step that gives pixels"),
        (["-p", "letterbox", "-o", "pixel"], 'no step is named "pixel"'),
        (["-s", TRANSPOSE, "-o", "pixel"], 'no step is named "pixel"'),
        (["-s", '{"outputs": [{}]}', "-o", "pixels"], "not both"),
    ],
)
def test_a_wrong_output_is_said_once(shipped, work, cause):
    os.remove("photos/a.npy")
    assert cause in refusal(shipped, *work, "photos", "out")


def test_bad_files_are_listed_and_the_rest_are_done(daemon):
    Path("photos/gone.jpg").symlink_to("nowhere")
    Path('photos/odd "\x1b.png').write_text("no image")
    arguments = ["-s", TRANSPOSE, "photos", "out"]
    done = pixmill("map", daemon.address, *arguments, "--progress")
    assert done.returncode == 1
    assert f"[{'#' * 30}] 6/6, 2 failed" in done.stderr
    assert '\nphotos/odd "?.png: the file is not an image' in done.stderr
    assert done.stderr.endswith("pixmill: 2 of 6 files failed\n")
    assert len(written()) == 4

    Path(os.fsdecode(b"photos/\xff.png")).touch()
    report = json.loads(pixmill("map", daemon.address, *arguments, "--json").stdout)
    assert report["done"] == 4
    failed = [os.fsencode(each["file"]) for each in report["failed"]]
    assert failed == [b"photos/gone.jpg", b'photos/odd "\x1b.png', b"photos/\xff.png"]


def test_no_daemon_is_said_once():
    with closed_port() as address:
        done = pixmill("map", address, "-s", TRANSPOSE, "photos", "out")
    assert (done.returncode, done.stderr.count("no daemon answers")) == (3, 1)
    assert not Path("out").exists()


def test_a_folder_through_a_pipeline(daemon, pixels):
    done = pixmill("map", daemon.address, "-p", "pair", "-i", "less=ten.npy", "photos/more", "out")
    assert (done.returncode, written()) == (0, ["c.file.png", "c.pixels.npy"])
    assert_array_equal(np.load("out/c.pixels.npy"), pixels.clip(10) - 10)
    assert_array_equal(Image.open("out/c.file.png"), pixels.clip(10) - 10)


def test_run_gives_files_to_a_pipeline_in_order(daemon, pixels):
    files = "-p pair -i in.png -i ten.npy -o a.png -o b.png -o pixels=c.npy"
    assert pixmill("run", daemon.address, *files.split()).stderr == ""
    for got in (Image.open("a.png"), Image.open("b.png"), np.load("c.npy")):
        assert_array_equal(got, pixels.clip(10) - 10)


def test_a_pipeline_takes_float64_for_float32(shipped):
    for dtype in ("f4", "f8"):
        np.save("m.npy", np.array([[[2.1, 0.3, 1], [-0.3, 2.1, 7]]] * 2, dtype))
        files = f"-p face-align -i in.png -i m.npy -o {dtype}.npy"
        assert pixmill("run", shipped.address, *files.split()).stderr == ""
    assert_array_equal(np.load("f8.npy"), np.load("f4.npy"))


@pytest.mark.parametrize(
    "arguments,cause",
    [
        ("-p par -i in.png -o a.png", "it has pair"),
        ("-p pair -i in.png -o a.png", "needs --input less=FILE"),
        ("-p pair -i in.png -i ten.npy -o file=a.jpg", "is a PNG file"),
        ("-p pair -i bad.png -i ten.npy -o a.png", "pixmill: bad.png: the file is not an image"),
        ("-i in.png -o a.png", "--steps or --pipeline"),
    ],
)
def test_a_mistake_with_a_pipeline_is_named(daemon, arguments, cause):
    Path("bad.png").write_text("no image")
    done = pixmill("run", daemon.address, *arguments.split())
    assert done.returncode == 2
    assert cause in done.stderr


def test_info_shows_a_pipelines_inputs_and_outputs(daemon):
    text = pixmill("info", daemon.address).stdout.partition("Pipelines\n")[2]
    assert [" ".join(line.split()) for line in text.splitlines()] == [
        "pair: Darker, twice.",
        "in image image file",
        "in less UINT8 [?]",
        "out pixels UINT8 [?,?,3]",
        "out file image file",
    ]


def test_bench_runs_a_pipeline(daemon):
    flags = "-p pair --hold less=ten.npy --shared both --verify --requests 8 --warmup-seconds 0"
    done = pixmill("bench", daemon.address, *flags.split(), "--json", "in.png")
    assert (done.returncode, json.loads(done.stdout)["requests"]) == (0, 8)

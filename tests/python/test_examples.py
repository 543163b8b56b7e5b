"""Each example, as it is and with a user's files, against OpenCV, Pillow and NumPy."""

import functools
import io
import json
import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import references
from conftest import ROOT
from harness import execute
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pixmill._contract import Step

sys.path.append(str(ROOT / "examples"))
import drawn  # noqa: E402

drawn.landscape = functools.cache(drawn.landscape)


@pytest.fixture
def example(daemon, tmp_path, monkeypatch):
    """Runs one in an empty folder, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIXMILL_ADDRESS", daemon.address)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")

    return run


def read(file):
    return np.asarray(Image.open(io.BytesIO(file) if isinstance(file, bytes) else file))


def save(pixels, name):
    Image.fromarray(pixels).save(name)
    return name


def psnr(a, b):
    return cv2.PSNR(np.ascontiguousarray(a), np.ascontiguousarray(b))


def assert_warped_alike(actual, expected):
    """OpenCV 4 rounds coordinates to 1/32 pixel, which shows at sharp edges."""
    difference = abs(actual.astype(int) - expected)
    assert difference.max() <= 8
    assert difference.mean() < 0.4


def test_every_example_is_tested_and_in_the_docs():
    others = "".join((ROOT / f"tests/python/test_{x}.py").read_text() for x in ("torch", "onnx"))
    for path in (ROOT / "examples").glob("*.py"):
        if path.stem != "drawn":
            test = f"test_{path.stem}"
            assert test in globals() or test in others
            assert path.name in (ROOT / "docs/python.md").read_text()


def test_imagenet(example, capsys):
    (photo,) = example("imagenet")["photos"]
    assert_allclose(np.load("imagenet.npy"), [references.imagenet(io.BytesIO(photo))], atol=1e-5)
    Path("cut.jpg").write_bytes(photo[:2000])
    example("imagenet", "cut.jpg", save(drawn.page(), "tall.png"), "missing.jpg")
    assert_allclose(np.load("imagenet.npy"), [references.imagenet("tall.png")], atol=1e-5)
    assert capsys.readouterr().err.count("skipped") == 2


@pytest.mark.parametrize("given", ["nothing", "photo", "raw"])
def test_letterbox_nv12(example, given):
    save(drawn.landscape(), "photo.png")
    drawn.nv12(drawn.landscape()).tofile("frame.nv12")
    arguments = {"nothing": [], "photo": ["photo.png"], "raw": ["frame.nv12", 640]}[given]
    variables = example("letterbox_nv12", *arguments)
    rgb = cv2.cvtColor(variables["frame"], cv2.COLOR_YUV2RGB_NV12)
    assert psnr(rgb, drawn.landscape()) > 35
    boxed = np.pad(cv2.resize(rgb, (416, 312)), ((52, 52), (0, 0), (0, 0)), constant_values=114)
    assert_allclose(np.load("letterbox.npy") * 255, boxed.transpose(2, 0, 1), atol=2.01)
    assert_allclose(variables["in_frame"], drawn.BALLOON, atol=2)


def test_align_faces(example):
    variables = example("align_faces")
    photo, template = read(variables["photo"]), np.array(variables["TEMPLATE"])
    faces = np.hsplit(read("faces.png"), 3)
    for face, landmarks in zip(faces, variables["landmarks"], strict=True):
        equations = [row for x, y in landmarks for row in ([x, -y, 1, 0], [y, x, 0, 1])]
        a, b, dx, dy = np.linalg.lstsq(equations, template.ravel(), rcond=None)[0]
        matrix = np.array([[a, -b, dx], [b, a, dy]])
        assert_warped_alike(face, cv2.warpAffine(photo, matrix, (112, 112)))
        for x, y in template[:2].round().astype(int):
            assert face[y, x].max() < 60  # A pupil.
    Path("photo.jpg").write_bytes(variables["photo"])
    Path("marks.json").write_text(json.dumps(variables["landmarks"][1:2].tolist()))
    example("align_faces", "photo.jpg", "marks.json")
    assert_array_equal(read("faces.png"), faces[1])


def test_dewarp_document(example):
    variables = example("dewarp_document")
    matrix = cv2.getPerspectiveTransform(*np.float32([variables["corners"], variables["flat"]]))
    options = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REPLICATE}
    scan = read("page.png")
    expected = cv2.warpPerspective(read(variables["photo"]), matrix, (840, 1188), **options)
    assert_warped_alike(scan, expected)
    assert np.corrcoef(cv2.resize(scan, (420, 594)).ravel(), drawn.page().ravel())[0, 1] > 0.9
    Path("photo.jpg").write_bytes(variables["photo"])
    example(
        "dewarp_document", "photo.jpg", *(f"{x},{y}" for x, y in np.roll(drawn.PAGE_CORNERS, 2, 0))
    )
    assert psnr(read("page.png"), scan[::-1, ::-1]) > 50


def test_undistort_stream(example, daemon):
    def check(frames):
        height, width, _ = frames[0].shape
        focal = np.hypot(width, height) / 2
        camera = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        for number, frame in enumerate(frames):
            expected = cv2.undistort(frame, camera, np.array([-0.12, 0, 0, 0]))
            assert_warped_alike(read(f"straight-{number}.png"), expected)

    sent = daemon.metric("pixmill_bytes_total", 'flow="sent"')
    example("undistort_stream")
    assert daemon.metric("pixmill_bytes_total", 'flow="sent"') - sent < 100_000
    check([drawn.bent_grid(shift, -0.12) for shift in range(0, 40, 5)])
    assert np.corrcoef(read("straight-7.png").ravel(), drawn.bent_grid(35, 0).ravel())[0, 1] > 0.97
    frames = [drawn.landscape()[top : top + 100, 380:520] for top in (0, 50)]
    example("undistort_stream", *(save(frame, f"{i}.png") for i, frame in enumerate(frames)))
    check(frames)


def test_subtract_background(example):
    def check(background, frames):
        for number, frame in enumerate(frames):
            grey = cv2.cvtColor(cv2.absdiff(read(frame), read(background)), cv2.COLOR_RGB2GRAY)
            level, mask = cv2.blur(grey, (5, 5)), read(f"moved-{number}.png")
            assert (mask[level > 21] == 255).all()
            assert (mask[level < 20] == 0).all()
            assert 0.01 < np.mean(mask == 255) < 0.04

    variables = example("subtract_background")
    check(variables["background"], variables["frames"])
    example(
        "subtract_background",
        save(drawn.landscape(None), "a.png"),
        save(drawn.landscape(), "b.png"),
    )
    check("a.png", ["b.png"])


def correlate(x, weights, bias, dilation):
    side = 2 * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, (side, side), (0, 1))
    return (
        np.tensordot(windows[..., ::dilation, ::dilation], weights, ((2, 3, 4), (1, 2, 3))) + bias
    )


def test_denoise(example):
    variables = example("denoise")
    clean, noisy, denoised = drawn.landscape(), read("noisy.png"), read("denoised.png")
    best_blur = max(psnr(cv2.GaussianBlur(noisy, (0, 0), s), clean) for s in (0.7, 1, 1.4, 2, 3))
    assert psnr(denoised, clean) > max(psnr(noisy, clean) + 10, best_blur)

    example("denoise", save(clean[60:200, 380:520], "photo.png"))
    x = read("noisy.png").astype(float)
    for dilation, limit in ((1, 28), (2, 8)):
        w1, b1, w2, b2 = variables["layers"](limit)
        padded = np.pad(x, [(2 * dilation,) * 2] * 2 + [(0, 0)])
        x -= correlate(correlate(padded, w1, b1, dilation).clip(0, 6), w2, b2, dilation)
    assert_allclose(read("denoised.png"), x.clip(0, 255), atol=0.51)


def test_gallery(example):
    example("gallery")
    shown = ROOT / "docs/images/gallery.jpg"
    assert shown.stat().st_size < 100_000
    assert psnr(read("gallery.jpg"), read(shown)) > 30
    example("gallery", save(drawn.page(), "photo.png"))
    square = cv2.resize(drawn.page()[87:507], (240, 240), interpolation=cv2.INTER_AREA)
    assert psnr(read("gallery.jpg")[4:244, 4:244], square) > 25


def test_operator_gallery(example):
    """One sheet is enough to run, since each operator costs a compile."""
    families = example("operator_gallery", "geometry")["FAMILIES"]
    assert psnr(read("geometry.jpg"), read(ROOT / "docs/images/geometry.jpg")) > 20
    shown = {caption.split()[0] for tiles in families.values() for caption in tiles}
    assert shown == {field.name for field in Step.DESCRIPTOR.oneofs_by_name["op"].fields}
    for family in families:
        assert f"images/{family}.jpg" in (ROOT / "docs/gallery.md").read_text()


def test_triton_client(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("drawn.jpg").write_bytes(drawn.jpeg(drawn.landscape()))
    for arguments in ([], [save(drawn.page(), "tall.png"), "drawn.jpg"]):
        script = ROOT / "examples/triton_client.py"
        variables = {"PIXMILL_ADDRESS": daemon.address}
        ended = execute(ROOT / "build/pyenv/bin/python", "-B", script, *arguments, env=variables)
        assert ended.returncode == 0, ended.stderr
        expected = [references.imagenet(file) for file in arguments or ["drawn.jpg"]]
        assert_allclose(np.load("triton.npy"), expected, atol=1e-5)

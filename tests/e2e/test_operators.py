"""The command's subcommand for each operator, with NumPy and OpenCV as oracles."""

import json
import os
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from harness import BUILD, execute, pixmill
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

pytestmark = pytest.mark.usefixtures("pixels")


def call(daemon, line):
    subcommand, *arguments = line.split()
    return pixmill(subcommand, daemon.address, *arguments)


def result(daemon, line):
    done = call(daemon, line)
    assert (done.returncode, done.stderr) == (0, "")
    return np.load("out.npy") if "out.npy" in line else np.asarray(Image.open("out.png"))


@pytest.fixture
def smooth(pixels):
    """OpenCV rounds coordinates to 1/32 of a pixel, which noise would show."""
    image = cv2.resize(pixels[:4, :5], (80, 60))
    Image.fromarray(image).save("smooth.png")
    np.save("smooth.npy", image)
    return image


def test_every_operator_has_a_subcommand_with_an_example_that_runs(daemon, pixels):
    contract = (Path(__file__).parents[2] / "proto/pixmill/v1/ops.proto").read_text()
    names = re.findall(r"\w+ (\w+) = \d+;", re.search(r"oneof op \{(.*?)\}", contract, re.S)[1])
    assert "warp" in names
    for file in ("in.jpg", "a.png", "b.png", "left.png", "right.png"):
        Image.fromarray(pixels).resize((300, 240)).save(file)
    np.save("lens.npy", np.ones((4, 4, 2), np.float32))
    np.save("features.npy", np.ones((4, 4, 8), np.float32))
    np.save("boxes.npy", [[1.5, 2, 90, 70]])
    np.save("weights.npy", np.ones((3, 3, 3, 3), np.float32))
    np.save("batch.npy", np.ones((2, 6, 8, 3), np.uint8))
    for name in (name.replace("_", "-") for name in names):
        usage = execute(BUILD / "bin/pixmill", name, "--help").stdout
        done = call(daemon, re.search(f"Example: pixmill ({name} .*)", usage)[1])
        assert (name, done.returncode, done.stderr) == (name, 0, "")


def test_a_layout_is_that_of_arrays_and_one_that_is_missing_gets_a_warning(daemon, smooth):
    planes = smooth.transpose(2, 0, 1)
    np.save("planes.npy", planes)
    for source in ("planes.npy", "smooth.png"):
        assert_array_equal(result(daemon, f"flip {source} out.npy --layout chw"), planes[..., ::-1])
        turned = result(daemon, f"warp {source} out.png --layout chw --rotate 180")
        assert_array_equal(turned, smooth[::-1, ::-1])
    assert "looks channel-first" in call(daemon, "flip planes.npy out.npy").stderr
    assert "--layout: expected hwc or chw" in call(daemon, "flip in.png o.png --layout x").stderr


def test_a_watermark_file_keeps_its_alpha(daemon, pixels):
    mark = Image.fromarray(np.dstack([pixels[:4, :5, ::-1], pixels[:4, :5, 1]]))
    mark.save("mark.png")
    expected = Image.fromarray(pixels)
    expected.paste(mark, (2, 1), mark)
    assert_array_equal(result(daemon, "composite in.png mark.png out.png --x 2 --y 1"), expected)
    swapped = result(daemon, "composite in.png mark.png out.npy --x 2 --y 1 --color bgr")
    assert_array_equal(swapped[..., ::-1], expected)
    Path("steps.json").write_text('[{"composite": {"position": {"x": 2, "y": 1}}}]')
    line = "run --steps steps.json --input in.png --input mark.png --output out.png"
    assert_array_equal(result(daemon, line), expected)


QUANTIZED = "quantization-scale quantization-zero-point"
SAMPLING = "interpolation border border-value"
RELEASED_FLAGS = {
    **dict.fromkeys(["add", "subtract", "multiply", "abs-diff"], f"dtype overflow {QUANTIZED}"),
    "concat": f"axis stack {QUANTIZED}",
    "conv2d": "bias layout pads strides dilations groups activation algorithm precision",
    "convert": f"dtype {QUANTIZED}",
    "convert-color": "source target yuv-matrix full-range",
    "crop": "x y width height center fill",
    "decode": "dtype ignore-orientation pass-arrays",
    "encode": "format",
    "filter2d": "kernel kernel-width border dtype",
    "flip": "horizontal vertical",
    "normalize": "scale mean stddev dtype",
    "remap": SAMPLING,
    "reshape": "shape",
    "resize": "filter width height shorter-side fit fill",
    "transpose": "perm",
    "warp": f"rotate scale corners matrices matrix inverse width height {SAMPLING}",
}


@pytest.mark.parametrize("name", RELEASED_FLAGS)
def test_the_released_flags_stay(name):
    flags = re.findall(
        r"^  --([\w-]+)", execute(BUILD / "bin/pixmill", name, "--help").stdout, re.M
    )
    assert set(flags) >= {*RELEASED_FLAGS[name].split(), "color", "depth", "quality"}


@pytest.mark.parametrize(
    "line,cause",
    [
        ("wrap in.png out.png", '"wrap" is not a subcommand'),
        ("wrap --help", '"wrap" is not a subcommand'),
        ("", "give a subcommand"),
    ],
)
def test_a_wrong_subcommand_gets_the_choices(line, cause):
    done = execute(BUILD / "bin/pixmill", *line.split())
    assert done.returncode == 2
    assert done.stderr.startswith(f"pixmill: {cause}; the choices are run, map, ")
    assert ", warp, " in done.stderr


@pytest.mark.parametrize(
    "line,expected",
    [
        ("transpose in.png out.png", lambda x: x.swapaxes(0, 1)),
        ("transpose --perm 2,0,1 in.npy out.npy", lambda x: x.transpose(2, 0, 1)),
        ("flip in.png out.png", lambda x: x[:, ::-1]),
        ("flip in.png out.png --vertical", lambda x: x[::-1]),
        ("crop in.png out.png --width 20 --height 10", lambda x: x[10:20, 12:32]),
        ("crop in.png out.png --width 20 --height 10 --x 0", lambda x: x[:10, :20]),
        ("crop in.png out.png --window window.npy", lambda x: x[4:10, 3:8]),
        ("concat in.png in.npy in.png out.png --axis 1", lambda x: np.hstack([x] * 3)),
        ("subtract in.png ten.npy out.png", lambda x: x.clip(10) - 10),
        ("reshape in.npy out.npy --shape -1,3", lambda x: x.reshape(-1, 3)),
        ("decode in.png out.npy --color bgr", lambda x: x[..., ::-1]),
        ("convert_color in.png out.npy --target bgr", lambda x: x[..., ::-1]),
        ("abs_diff in.png ten.npy out.png", lambda x: abs(x.astype(int) - 10)),
        ("flip in.png out.npy --color bgr", lambda x: x[:, ::-1, ::-1]),
        ("encode in.npy out.png", lambda x: x),
        (
            "resize in.png out.png --width 22",
            lambda x: Image.fromarray(x).resize((22, 15), Image.Resampling.BILINEAR),
        ),
    ],
)
def test_an_operator_on_files(daemon, pixels, line, expected):
    np.save("ten.npy", np.uint8(10))
    np.save("window.npy", np.int32([3, 4, 5, 6]))
    assert_array_equal(result(daemon, line), expected(pixels))


@pytest.mark.parametrize("source", ["smooth.png", "smooth.npy"])
def test_warp_turns_about_the_centre(daemon, smooth, source):
    got = result(daemon, f"warp {source} out.png --rotate -15 --scale 1.2 --border replicate")
    matrix = cv2.getRotationMatrix2D((39.5, 29.5), -15, 1.2)
    expected = cv2.warpAffine(smooth, matrix, (80, 60), borderMode=cv2.BORDER_REPLICATE)
    assert_allclose(got, expected, atol=2)


def test_a_turn_can_grow_its_canvas(daemon, smooth):
    got = result(daemon, "warp smooth.png out.png --rotate 90 --expand")
    assert_array_equal(got, np.rot90(smooth))


def test_warp_fills_the_output_from_four_corners(daemon, smooth):
    got = result(daemon, "warp smooth.png out.png --corners 10,5,70,5,60,45,25,55 --height 40")
    source = np.float32([(10, 5), (70, 5), (60, 45), (25, 55)])
    matrix = cv2.getPerspectiveTransform(source, np.float32([(0, 0), (60, 0), (60, 39), (0, 39)]))
    assert_allclose(got, cv2.warpPerspective(smooth, matrix, (61, 40)), atol=2)


def test_conv2d_takes_a_picture_or_a_tensor(daemon, pixels):
    kernel = np.float32([[0, 0.25, 0], [0, 0.5, 0.25], [0, 0, 0]])
    np.save("w.npy", np.eye(3, dtype=np.float32)[..., None, None] * kernel)
    np.save("b.npy", np.float32([1, 1, 1]))
    np.save("x.npy", np.float32(pixels[None]))
    expected = cv2.filter2D(np.float32(pixels), -1, kernel, delta=1, borderType=cv2.BORDER_CONSTANT)
    got = result(daemon, "conv2d in.png w.npy out.png --bias b.npy --pads 1")
    assert_allclose(got, expected.clip(0, 255), atol=0.51)
    got = result(daemon, "conv2d x.npy w.npy out.npy --bias b.npy --pads 1,1 --layout nhwc")
    assert_allclose(got, expected[None], atol=1e-2)


@pytest.mark.parametrize(
    "line,expected",
    [
        ("gamma in.png out.npy --gamma 2 --gain 0.5", lambda x: 127.5 * (x / 255) ** 2),
        ("gamma in.png out.npy --gamma choice:2 --gain per-item:1,9", lambda x: x / 255 * x),
        (
            "gaussian-blur in.png out.npy --sigma 2 --size 5",
            lambda x: cv2.GaussianBlur(x, (5, 5), 2),
        ),
        ("mean in.png out.npy --axes 0,1", lambda x: x.mean((0, 1))),
        ("color-matrix in.png out.npy --matrix 0,0.5,0 --offset 3", lambda x: x[..., 1:2] / 2 + 3),
    ],
)
def test_an_operator_that_rounds(daemon, pixels, line, expected):
    assert_allclose(result(daemon, line), expected(pixels), atol=1)


@pytest.mark.parametrize(
    "draw,low,high", [("uniform:2,3", 2, 3), ("log-uniform:4,5", 4, 5), ("normal:9,0.1", 8, 10)]
)
def test_a_draw_follows_the_seed(daemon, draw, low, high):
    np.save("one.npy", np.ones((1, 1), np.float32))
    line = f"gamma one.npy out.npy --gamma 1 --gain {draw} --seed"
    first, other, again = (result(daemon, f"{line} {seed}").item() for seed in (1, 2**64 - 1, 1))
    assert first == again != other
    assert low < first < high


def test_run_and_map_draw_as_the_operator_does(daemon):
    os.mkdir("ones")
    for name in "ab":
        np.save(f"ones/{name}.npy", np.ones((1, 1), np.float32))
    alone = result(daemon, "gamma ones/a.npy out.npy --gamma 1 --gain uniform:1,2 --seed 4")
    steps = '[{"gamma":{"gamma":1,"gain":{"uniform":{"low":1,"high":2}}}}]'
    assert result(daemon, f"run -s {steps} -i ones/a.npy -o out.npy --seed 4") == alone
    assert call(daemon, f"map ones drawn -s {steps} --seed 4").returncode == 0
    assert np.load("drawn/a.npy") == alone != np.load("drawn/b.npy")


def test_maps_and_weights_may_be_float64(daemon, pixels):
    np.save("map.npy", np.stack(np.meshgrid(np.arange(44.0)[::-1], np.arange(30.0)), axis=-1))
    assert_array_equal(result(daemon, "remap in.png map.npy out.png"), pixels[:, ::-1])
    np.save("w.npy", np.eye(3)[..., None, None] / 2)
    np.save("b.npy", np.ones(3))
    got = result(daemon, "conv2d in.png w.npy out.npy --bias b.npy")
    assert_allclose(got, pixels / 2 + 1, atol=1e-3)


@pytest.mark.parametrize(
    "line,expected",
    [
        ("flip deep.png out.png", lambda x: x[:, ::-1]),
        ("decode deep.png out.png", lambda x: x),
        ("warp deep.png out.png --rotate 0", lambda x: x),
        ("concat deep.png deep.png out.png", lambda x: np.vstack([x, x])),
        ("conv2d deep.png one.npy out.png", lambda x: x),
    ],
)
def test_16_bits_are_kept_when_asked_for(daemon, line, expected):
    deep = np.random.default_rng(2).integers(0, 65536, (6, 9), np.uint16)
    cv2.imwrite("deep.png", deep)
    np.save("one.npy", np.ones((1, 1, 1, 1), np.float32))
    assert_array_equal(result(daemon, f"{line} --color gray --depth 16"), expected(deep))
    assert result(daemon, f"{line} --color gray").dtype == np.uint8


@pytest.mark.parametrize("source", ["rgb", "rgba", "bgr", "bgra"])
def test_convert_color_decodes_to_its_source(daemon, pixels, source):
    rgba = np.dstack([pixels, pixels[::-1, :, 0]])
    Image.fromarray(rgba).save("alpha.png")
    got = result(daemon, f"convert-color alpha.png out.png --source {source} --target rgba")
    assert_array_equal(got[..., :3], pixels)
    assert_array_equal(got[..., 3], rgba[..., 3] if source.endswith("a") else 255)


@pytest.mark.parametrize("source,rows", [("gray", 30), ("nv12", 20)])
def test_convert_color_decodes_one_plane_to_grey(daemon, pixels, source, rows):
    Image.fromarray(pixels[..., 0]).save("plane.png")
    got = result(daemon, f"convert-color plane.png out.png --source {source} --target gray")
    assert_array_equal(got, pixels[:rows, :, 0])


def test_quality_colour_and_json(daemon):
    report = json.loads(call(daemon, "flip in.png a.jpg --quality 20 --json").stdout)
    call(daemon, "flip in.png b.jpg")
    assert int(report["outputs"][0]["shape"][0]) == os.path.getsize("a.jpg")
    assert os.path.getsize("a.jpg") < os.path.getsize("b.jpg")
    assert result(daemon, "flip in.png out.npy --color rgba").shape == (30, 44, 4)


@pytest.mark.parametrize(
    "line,cause",
    [
        ("subtract in.png in.npy", "usage: pixmill subtract A B OUT"),
        ("concat in.png in.npy", "usage: pixmill concat"),
        ("flip", "usage: pixmill flip"),
        ("flip in.png out.png --color bgr", "red and blue swapped"),
        ("decode in.png out.png --color bgra", "red and blue swapped"),
        ("flip in.png out.npy --color nv12", "--color: expected"),
        ("flip in.png out.png --depth 12", "--depth: expected"),
        ("flip in.png out.jpg --depth 16", "out.jpg: JPEG takes UINT8"),
        ("convert-color in.png out.png --color gray --source rgb --target gray", "differ"),
        ("flip in.png out.gif", "must end in"),
        ("subtract in.png cut.png out.png", "cut.png: "),
        ("warp cut.png out.png --rotate 1", "cut.png: "),
        ("warp in.png out.png", "give one of"),
        ("warp in.png out.png --rotate 1 --matrix 1,0,0,0,1,0", "give one of"),
        ("warp in.png out.png --rotate nan", "--rotate"),
        ("warp in.png out.png --corners 0,0,9,9,9,0,0,9", "convex"),
        ("warp in.png out.png --corners 0,0,1", "8 numbers"),
        ("resize in.png out.png --width 1.5", "--width: expected INT"),
        ("resize in.png out.png --width 9 --filter best", "nearest|linear|"),
        ("resize in.png out.png --width 9 --filter bilinear", "; use linear-antialias for Pillow"),
        ("warp in.png out.png --rotate 1 --border BORDER_WRAP", "; use periodic"),
        ("gamma in.png out.png --gamma uniform:1", "--gamma: expected uniform:LOW,HIGH"),
        ("gamma in.png out.png --gamma value:1", "--gamma: expected uniform:"),
        ("gamma in.png out.png --gamma choice:", "--gamma: expected uniform:"),
        ("gamma in.png out.png --gamma normal:1,x", "--gamma: expected uniform:"),
        ("gamma in.png out.png --gamma 1 --seed -1", "--seed: expected an integer"),
        ("crop in.png out.png --width 99 --height 1", "pixmill: crop: "),
        ("normalize in.png out.png", "pixmill: out.png: PNG takes"),
        ("decode cut.png out.npy", "pixmill: cut.png: "),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(daemon, line, cause):
    Path("cut.png").write_bytes(Path("in.png").read_bytes()[:2000])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = call(daemon, line)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "step" not in done.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before

"""What the command makes of alpha and profiles, of folders, and of standard input and output."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import icc
import numpy as np
import pytest
from harness import BUILD, TRANSPOSE, Daemon, environment
from icc import opened, saved
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

P3 = icc.matrix(icc.DISPLAY_P3, icc.SRGB_CURVE)
ORANGE = (210, 80, 60)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    shutil.copy(Path(__file__).parents[2] / "pipelines/thumbnail.json", folder)
    with Daemon(pipelines=folder) as running:
        yield running


@pytest.fixture
def call(daemon, pixels):
    """Runs a command line, and gives its standard output, or its error if it must fail."""

    def run(line, given=b"", status=0):
        command = [BUILD / "bin/pixmill", *line.replace(TRANSPOSE, "STEPS").split()]
        done = subprocess.run(
            [TRANSPOSE if word == "STEPS" else word for word in command],
            input=given,
            env=environment(PIXMILL_ADDRESS=daemon.address),
            capture_output=True,
            timeout=240,
            check=False,
        )
        assert done.returncode == status, done.stderr
        return done.stderr.decode() if status else done.stdout

    logo = np.zeros((32, 32, 4), np.uint8)
    logo[..., 0] = 255  # A hidden colour, which must not show.
    logo[9:23, 9:23] = (0, 0, 0, 255)
    os.mkdir("photos")
    Image.fromarray(logo).save("photos/logo.png")
    Image.new("RGB", (32, 32), ORANGE).save("photos/wide.webp", lossless=True, icc_profile=P3)
    Image.fromarray(pixels).save("photos/noise.jpg")
    return run


def pixels_of(path):
    return np.load(path) if path.endswith(".npy") else np.asarray(Image.open(path)).astype(int)


@pytest.mark.parametrize(
    ("line", "corner"),
    [
        ("flip photos/logo.png out.jpg", (255, 255, 255)),
        ("flip photos/logo.png out.jpg --color rgba", (255, 255, 255)),
        ("flip photos/logo.png out.png --color gray", 255),
        ("flip photos/logo.png out.png --background 0,0,200", (0, 0, 200)),
        ("flip photos/logo.png out.npy --background 9", (9, 9, 9)),
        ("flip photos/logo.png out.png", (255, 0, 0, 0)),
        ("flip photos/logo.png out.png --plain", (255, 0, 0)),
        ("flip photos/logo.png out.npy", (255, 0, 0)),
        ("pad photos/logo.png out.png --right 2 --fill 1,2,3", (255, 255, 255)),
        ("decode photos/logo.png out.jpg", (255, 255, 255)),
        ("decode photos/logo.png out.png", (255, 0, 0, 0)),
        ("encode photos/logo.png out.jpg", (255, 255, 255)),
        (f"run -s {TRANSPOSE} -i photos/logo.png -o out.jpg", (255, 255, 255)),
        (f"run -s {TRANSPOSE} -i photos/logo.png -o out.png", (255, 0, 0, 0)),
        (f"run -s {TRANSPOSE} -i photos/logo.png -o a.npy -o out.png", (255, 0, 0)),
        ("run -p thumbnail -i photos/logo.png -o out.jpg", (255, 255, 255)),
    ],
)
def test_alpha_is_kept_where_it_can_be_and_else_flattened(call, line, corner):
    call(line)
    got = pixels_of(next(word for word in line.split() if word.startswith("out.")))
    assert_allclose(got[0, 0], corner, atol=2)
    assert np.ravel(got[len(got) // 2, len(got) // 2])[0] < 8


def test_a_resized_logo_has_pillows_edges(call):
    call("resize photos/logo.png out.png --width 12")
    expected = Image.open("photos/logo.png").resize((12, 12), Image.BILINEAR)
    assert_array_equal(pixels_of("out.png"), expected)


@pytest.mark.parametrize(
    ("line", "applied"),
    [
        ("flip photos/wide.webp out.png", True),
        ("flip photos/wide.webp out.png --plain", False),
        ("flip photos/wide.webp out.npy", False),
        ("flip photos/wide.webp out.npy --to-srgb", True),
        ("encode photos/wide.webp out.png --keep-profile", False),
        ("warp photos/wide.webp out.png --rotate 0 --keep-profile", False),
        ("decode photos/wide.webp out.png --like-pillow", False),
        ("run -p thumbnail -i photos/wide.webp -o pixels=out.npy", True),
    ],
)
def test_profiles_are_applied_for_pictures(call, line, applied):
    call(line)
    expected = icc.to_srgb(Image.new("RGB", (1, 1), ORANGE), P3)[0, 0] if applied else ORANGE
    assert_allclose(pixels_of("out.npy" if "npy" in line else "out.png")[0, 0], expected, atol=1)


@pytest.mark.parametrize(
    "line",
    [
        "map photos out -p thumbnail",
        "map photos out -p thumbnail -o pixels --format jpg",
        f"map photos out -s {TRANSPOSE} --format jpg",
        'map photos out -s [{"encode":{"format":"JPEG","quality":70}}]',
        "flip photos out",
    ],
)
def test_quality_reaches_whatever_encodes_a_folder(call, line):
    call(f"{line} --quality 20")
    expected = opened(saved(Image.new("RGB", (8, 8)), "JPEG", quality=20)).quantization
    assert Image.open("out/noise.jpg").quantization == expected
    assert "--overwrite" in call(f"{line} --quality 21", status=1)


@pytest.mark.parametrize(
    "line",
    [
        "flip in.png out/in.jpg",
        "flip few out --format jpg",
        "run -s FLIP -i in.png -o out/in.jpg -o out/other.png",
        "map few out -s FLIP --format jpg",
        "encode flipped out --format jpg",
    ],
)
def test_the_encoders_options_are_flags_of_every_subcommand(call, pixels, line):
    flipped = Image.fromarray(pixels[:, ::-1])
    for folder in ("few", "flipped", "out"):
        os.mkdir(folder)
    shutil.copy("in.png", "few")
    flipped.save("flipped/in.png")
    line = line.replace("FLIP", '[{"flip":{"horizontal":true}}]')
    call(f"{line} --quality 70 --progressive --subsampling yuv444")
    expected = saved(flipped, "JPEG", quality=70, progressive=True, subsampling=0)
    assert Path("out/in.jpg").read_bytes() == expected


@pytest.mark.parametrize("operator", ["flip", "encode"])
def test_in_a_folder_of_several_formats_each_takes_the_options_that_it_has(call, operator):
    assert call(f"{operator} photos out --progressive --effort 2").startswith(b"3 done")
    assert Image.open("out/noise.jpg").info["progressive"]
    assert "lossless is for WEBP and AVIF" in call(f"{operator} photos more --lossless", status=1)
    assert sorted(os.listdir("more")) == ["logo.png", "wide.webp"]


def test_a_lossless_avif_file_keeps_alpha(call):
    call("flip photos/logo.png out.avif --lossless --effort 1")
    call("flip out.avif out.png")
    assert_array_equal(pixels_of("out.png"), pixels_of("photos/logo.png"))


@pytest.mark.parametrize("operator", ["flip", "warp --rotate 180"])
def test_a_profile_is_kept_or_else_applied(call, operator):
    inks, press = Image.new("CMYK", (32, 32), (200, 30, 60, 20)), icc.table(b"CMYK")
    exif = Image.Exif()
    exif[0x8298] = "CC0"
    inks.save("photos/print.jpg", icc_profile=press, exif=exif)
    call(f"{operator} photos out --format png --keep-profile --keep-copyright")
    assert Image.open("out/wide.png").info["icc_profile"] == P3
    assert Image.open("out/print.png").getexif() == exif
    assert_allclose(pixels_of("out/print.png")[9, 9], icc.to_srgb(inks, press)[9, 9], atol=2)


def test_lenient_takes_a_cut_file(call):
    file = Path("photos/noise.jpg").read_bytes()
    assert "cut short" in call("flip - out.png", file[:-200], status=2)
    call("flip - out.png --lenient", file[:-200])
    assert_array_equal(pixels_of("out.png")[:8], pixels_of("photos/noise.jpg")[:8, ::-1])


def test_an_operator_takes_a_folder_and_keeps_each_files_format(call, pixels):
    os.mkdir("photos/more")
    shutil.copy("in.npy", "photos/more/array.npy")
    Image.fromarray(pixels).save("photos/more/old.bmp")
    assert call("flip photos out --vertical").startswith(b"5 done")
    written = sorted(str(path) for path in Path("out").rglob("*.*"))
    names = ["logo.png", "more/array.npy", "more/old.png", "noise.jpg", "wide.webp"]
    assert written == [f"out/{name}" for name in names]
    assert_array_equal(pixels_of("out/more/old.png"), pixels[::-1])
    assert call("flip photos out --vertical --skip-existing").startswith(b"0 done")
    assert "--overwrite" in call("flip photos out", status=1)

    np.save("ten.npy", np.uint8(10))
    assert json.loads(call("subtract photos/more ten.npy less --format png --json"))["done"] == 2
    assert_array_equal(pixels_of("less/array.png"), pixels.clip(10) - 10)
    call("normalize photos/more floats --mean 1")
    assert_allclose(pixels_of("floats/old.npy"), pixels_of("floats/array.npy"))
    call("encode photos/more files --format webp")
    assert sorted(os.listdir("files")) == ["array.webp", "old.webp"]


def test_a_dash_is_standard_input_or_output(call, pixels):
    png, npy = Path("in.png").read_bytes(), Path("in.npy").read_bytes()
    assert_array_equal(opened(call("flip - -", png)), pixels[:, ::-1])
    assert opened(call("flip - -", Path("photos/noise.jpg").read_bytes())).format == "JPEG"
    assert opened(call("flip - - --format webp", npy)).format == "WEBP"
    assert call("flip - - --format avif", png)[4:12] == b"ftypavif"
    assert call("flip - -", call("flip - -", npy)) == call("decode - -", png)
    assert opened(call("run -p thumbnail -i - -o -", png)).size == (256, 256)
    turned = call(f"run -s {TRANSPOSE} -i - -o - --format png", npy)
    assert_array_equal(opened(turned), pixels.swapaxes(0, 1))
    call("run -s - -i in.png -o out.npy", TRANSPOSE.encode())
    assert_array_equal(pixels_of("out.npy"), pixels.swapaxes(0, 1))


def test_probe_describes_files_and_names_those_that_it_cannot(call):
    line = call("probe photos/logo.png").decode()
    assert line == "photos/logo.png: PNG 32x32, 8 bits, alpha\n"
    (wide,) = json.loads(call("probe - --json", Path("photos/wide.webp").read_bytes()))
    assert (wide["file"], wide["format"], wide["width"], wide["has_profile"]) == (
        "-",
        "WEBP",
        32,
        True,
    )
    assert "in.npy: " in call("probe in.npy in.png", status=2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("flip in.png - --json", "one result, or --json"),
        (f"run -s {TRANSPOSE} -i in.png -o - -o -", "one result"),
        ("flip photos -", "go to a folder"),
        ("flip photos photos", "would replace the inputs"),
        ("flip photos out --depth 9", "--depth"),
        ("flip in.png out.png --skip-existing", "for a folder"),
        ("flip in.png out.png --format jpg", "differ"),
        ("flip in.png out.heic", "must end in"),
        ("run -p thumbnail -i in.png -o out.gif", "is a JPEG file"),
        ("flip - out.png", "-: "),
        ("flip in.png out.png --background 1,2", "--background"),
        ("map photos out -p thumbnail --quality 101", "--quality"),
        ("map photos out -p thumbnail --background 0", "has its own decode step"),
        ("map photos out -p thumbnail --progressive", "says how it encodes"),
        ("flip in.png out.png --progressive", "progressive is for JPEG, not PNG"),
        ("flip in.png out.png --effort 10", "--effort"),
        ("flip in.png out.jpg --subsampling 411", "yuv420|yuv422|yuv444"),
        ("flip in.png out.jpg --quality uniform:1,9", "not a draw"),
        ("warp - out.png --rotate 1", "-: the file is empty"),
    ],
)
def test_a_mistake_is_named(call, line, cause):
    assert cause in call(line, status=2)
    assert not list(Path().glob("out*"))

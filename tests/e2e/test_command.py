"""The pixmill command against a real daemon, with NumPy and Pillow reading its files."""

import json
import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, TRANSPOSE, Daemon, closed_port, execute, pixmill
from numpy.testing import assert_array_equal
from PIL import Image

pytestmark = pytest.mark.usefixtures("pixels")


def run(daemon, steps, *arguments):
    done = pixmill("run", daemon.address, "--steps", steps, *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_images_are_decoded_and_encoded_for_the_user(daemon, pixels):
    outputs = ["-o", "a.png", "-o", "a.npy", "-o", "a.JPG", "-o", "a.webp"]
    assert run(daemon, TRANSPOSE, "-i", "in.png", *outputs) == ""
    assert_array_equal(Image.open("a.png"), pixels.swapaxes(0, 1))
    assert_array_equal(np.load("a.npy"), pixels.swapaxes(0, 1))
    for name, kind in (("a.JPG", "JPEG"), ("a.webp", "WEBP")):
        assert (Image.open(name).format, Image.open(name).size) == (kind, (30, 44))


def test_the_users_own_decode_and_encode_are_kept(daemon, pixels):
    Path("steps.json").write_text('[{"decode": {"color": "BGR"}}, {"encode": {}}]')
    run(daemon, "steps.json", "-i", "in.png", "-o", "out.bin")
    assert_array_equal(Image.open("out.bin"), pixels[..., ::-1])


def test_inputs_and_outputs_by_name(daemon, pixels):
    np.save("other.npy", pixels[::-1])
    steps = '[{"inputs": ["b", "a"], "name": "less", "subtract": {}}, {"transpose": {}}]'
    files = ["-i", "a=in.png", "-i", "b=other.npy", "-o", "less=less.png", "-o", "last.npy"]
    report = json.loads(run(daemon, steps, *files, "--json"))
    less = (pixels[::-1].astype(int) - pixels).clip(0)
    assert_array_equal(Image.open("less.png"), less)
    assert_array_equal(np.load("last.npy"), less.swapaxes(0, 1))
    assert report["stats"]["batch_size"] == 1
    assert "data" not in report["outputs"][1]


def test_a_first_step_without_inputs_gets_all_files_in_order(daemon, pixels):
    Image.fromarray(pixels[:7]).save("top.png")
    run(daemon, '[{"concat": {}}]', "-i", "top.png", "-i", "in.png", "-o", "out.npy")
    assert_array_equal(np.load("out.npy"), np.concatenate([pixels[:7], pixels]))


@pytest.mark.parametrize(
    "dtype,shape,order,version",
    [
        ("u1", (5,), "C", (1, 0)),
        ("i1", (2, 3), "F", (1, 0)),
        (">u2", (2, 3, 4), "F", (2, 0)),
        ("i2", (2, 3), "C", (3, 0)),
        (">i4", (2, 3), "C", (1, 0)),
        ("f2", (2, 1, 3, 2), "F", (1, 0)),
        ("f4", (), "C", (1, 0)),
        ("f8", (0, 3), "C", (1, 0)),
        (">i8", (2, 3), "F", (1, 0)),
        ("?", (2, 3), "C", (1, 0)),
    ],
)
def test_npy_as_numpy_writes_it(daemon, dtype, shape, order, version):
    array = np.array(np.arange(1, np.prod(shape) + 1).reshape(shape), dtype, order=order)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    run(daemon, json.dumps([{"reshape": {"shape": shape}}]), "-i", "x.npy", "-o", "y.npy")
    got = np.load("y.npy")
    assert (got.dtype, got.shape) == (array.dtype.newbyteorder("<"), shape)
    assert_array_equal(got, array)


def test_bfloat16_is_two_raw_bytes_in_npy(daemon):
    # The last two are NaNs that plain rounding would turn into an infinity and a zero.
    np.save("x.npy", np.uint32([0x3F808000, 0x3F818000, 0x7F800001, 0x7FFFFFFF]).view("f4"))
    run(daemon, '[{"convert": {"dtype": "BFLOAT16"}}]', "-i", "x.npy", "-o", "y.npy")
    assert np.load("y.npy").view("u2")[:2].tolist() == [0x3F80, 0x3F82]
    run(daemon, '[{"convert": {"dtype": "FLOAT32"}}]', "-i", "y.npy", "-o", "z.npy")
    assert_array_equal(np.load("z.npy"), [1, 1.015625, np.nan, np.nan])


def test_int64_keeps_every_bit(daemon):
    labels = np.int64([[2**63 - 1, -(2**63), 2**53 + 1]])
    np.save("x.npy", labels)
    steps = [{"crop": {"width": 4, "height": 1, "fill": [-100]}}, {"flip": {"horizontal": True}}]
    run(daemon, json.dumps(steps), "-i", "x.npy", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [[-100, *labels[0, ::-1].tolist()]]


@pytest.mark.parametrize(
    "steps,arguments,cause",
    [
        ('[{"transpos": {}}]', "-i in.png -o a.png", "transpos"),
        ("absent.json", "-i in.png -o a.png", "cannot read absent.json"),
        ("[]", "-i in.npy -o a.png", "no steps"),
        (TRANSPOSE, "-i absent.png -o a.png", "cannot read absent.png"),
        (TRANSPOSE, "-i . -o a.png", "Is a directory"),
        (TRANSPOSE, "-i cut.npy -o a.png", "cut.npy: "),
        (TRANSPOSE, "-i cut.png -o a.png", "cut.png: "),
        (TRANSPOSE, "-i x=in.png -i x=in.npy -o a.png", "used twice"),
        (TRANSPOSE, "-i in.png -o a.gif", "must end in"),
        (TRANSPOSE, "-i in.png -o nameless=a.png", "nameless"),
        (TRANSPOSE, "-i in.png", "--output"),
        (TRANSPOSE, "-i in.png -o a.png --timeout nan", "--timeout"),
        ('[{"encode": {}}]', "-i in.png -o a.jpg", "writes PNG"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(daemon, steps, arguments, cause):
    for suffix in ("npy", "png"):
        Path(f"cut.{suffix}").write_bytes(Path(f"in.{suffix}").read_bytes()[:2000])
    before = set(os.listdir())
    done = pixmill("run", daemon.address, "--steps", steps, *arguments.split())
    assert done.returncode == 2
    assert cause in done.stderr
    assert set(os.listdir()) == before


NO_COMMENTS = "JSON has no comments; remove this one"


@pytest.mark.parametrize(
    "steps,message",
    [
        (
            '[{"resize": {"filter": "area"}}]',
            'steps[0].resize.filter: "area" is not a value of this field; did you mean AREA?',
        ),
        (
            '[{"resize": {"filter": "INTER_AREA"}}]',
            'steps[0].resize.filter: "INTER_AREA" is not a value of this field; use AREA',
        ),
        (
            '{"priority": "top"}',
            'priority: "top" is not a value of this field; the choices are LOW, NORMAL, HIGH',
        ),
        (
            '[{"flip": {}}, {"convertColor": {"to": "GRAY"}}]',
            'steps[1].convert_color: "to" is not a field here; '
            "the choices are source, target, yuv_matrix, full_range, width, height, pitch,"
            " chroma_pitch",
        ),
        (
            '{"flip": {}}',
            '"flip" is not a field here; '
            "the choices are id, inputs, steps, pipeline, outputs, priority, draws,"
            " report_draws, report_placements",
        ),
        ('[{"crop": {"x": 1.5}}]', "steps[0].crop.x: expected a 32-bit integer, not 1.5"),
        ('[{"crop": {"x": [1]}}]', "steps[0].crop.x: expected a 32-bit integer, not an array"),
        ('["flip"]', 'steps[0]: expected an object, not "flip"'),
        (
            '[{"flip": {}, "crop": {}}]',
            "steps[0].crop: cannot stand beside flip; give each a step of its own",
        ),
        ('{"inputs": []}', "inputs: expected an object with a key for each name, not an array"),
        ('[{"crop": {"x": 1,\n"x": 2}}]', '"x" is given twice in one object'),
        ("[{flip: {}, 'flip' : {}}]", '"flip" is given twice in one object'),
        ('{"inputs": {"a": {}, "\\u0061": {}}}', '"a" is given twice in one object'),
        (
            '[{"resize": {"shorter_side": 1, "shorterSide": 2}}]',
            "steps[0].resize.shorter_side: the field is given twice",
        ),
        ('[\n{"flip": {}} // why\n]', f'not valid JSON at "// why": {NO_COMMENTS}'),
        ("[/* none */]", f'not valid JSON at "/* none */]": {NO_COMMENTS}'),
        ("[\n# none]", f'not valid JSON at "# none]": {NO_COMMENTS}'),
        (
            "[{\u201cflip\u201d: {}}]",
            r'not valid JSON at "\xe2\x80\x9c\x66lip\xe2\x80\x9d: {}}]": '
            "a curly quote, no-break space or the like; JSON needs plain ones",
        ),
    ],
)
def test_wrong_json_is_told_what_would_be_right(daemon, steps, message):
    done = pixmill("run", daemon.address, "-s", steps, "-i", "in.png", "-o", "a.png")
    line = 2 if "\n" in steps else 1
    assert (done.returncode, done.stderr) == (2, f"pixmill: --steps: line {line}: {message}\n")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_steps_in_a_wide_encoding_are_told_so(daemon, encoding):
    Path("steps.json").write_text(TRANSPOSE, encoding)
    done = pixmill("run", daemon.address, "-s", "steps.json", "-i", "in.png", "-o", "a.png")
    assert (done.returncode, "as UTF-16 does; save it as UTF-8" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "steps",
    [
        "[{transpose: {}, 'name': 'it\"s',},]",
        '\ufeff[{"name": "// # \\" \u00e9 {\\"name\\": 1", "transpose": {}}]',
        '{"inputs": {"aB": ONE, "a_b": ONE}, "steps": [{"inputs": ["in0"], "transpose": {}}]}',
    ],
)
def test_steps_that_only_look_wrong_are_run(daemon, pixels, steps):
    steps = steps.replace("ONE", '{"dtype": "UINT8", "shape": [1], "data": "AA=="}')
    assert pixmill("run", daemon.address, "-s", steps, "-i", "in.png", "-o", "a.npy").stderr == ""
    assert np.array_equal(np.load("a.npy"), pixels.swapaxes(0, 1))


@pytest.mark.parametrize(
    "steps,files,start",
    [
        ('[{"subtract": {}}]', "in.png bad.png", "bad.png: the file is not an image"),
        ('[{"subtract": {}}]', "bad.png in.png", "bad.png: the file is not an image"),
        ('[{"decode": {}}]', "bad.png", "bad.png: step 0 (decode): the file is not an image"),
        ('[{"add": {}}, {"crop": {}}]', "in.png in.png", "step 1 (crop): "),
        ('[{"add": {}}, {"crop": {}}]', "in.npy in.npy", "step 1 (crop): "),
        ('[{"flip": {}}, {}]', "in.png", "step 1: the step has no operator"),
        ('[{"normalize": {}}]', "in.png", "a.png: PNG takes UINT8"),
    ],
)
def test_an_error_names_the_users_step_or_the_file(daemon, steps, files, start):
    Path("bad.png").write_text("no image")
    done = pixmill("run", daemon.address, "-s", steps, "-o", "a.png", "-i", *files.split())
    assert done.returncode == 2
    assert done.stderr.startswith(f"pixmill: {start}")


def test_placements_have_the_users_step_numbers(daemon):
    steps = '[{"flip": {}}, {"crop": {"width": 2, "height": 2}}]'
    report = json.loads(run(daemon, steps, "-i", "in.png", "-o", "a.png", "--json"))
    assert [placement["step"] for placement in report["placements"]] == [1]


def test_a_pipeline_file_given_as_steps_is_recognised(daemon):
    file = Path(__file__).parents[2] / "pipelines/imagenet.json"
    done = pixmill("run", daemon.address, "-s", file, "-i", "in.png", "-o", "a.npy")
    assert done.returncode == 2
    assert done.stderr.startswith(f"pixmill: {file}: this is a pipeline file")
    assert "--pipeline imagenet " in done.stderr


def test_a_write_that_fails_halfway_leaves_the_old_file(daemon):
    def allow_small_files_only():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    Path("out.npy").write_text("old")
    arguments = ["-s", TRANSPOSE, "-i", "in.npy", "-o", "out.npy"]
    done = pixmill("run", daemon.address, *arguments, preexec_fn=allow_small_files_only)
    assert (done.returncode, done.stderr) == (1, "pixmill: cannot write out.npy: File too large\n")
    assert Path("out.npy").read_text() == "old"
    assert sorted(os.listdir()) == ["in.npy", "in.png", "out.npy"]


def test_a_replaced_file_keeps_its_links_and_permissions(daemon, pixels):
    Path("private.npy").touch(0o600)
    Path("link.npy").symlink_to("private.npy")
    run(daemon, TRANSPOSE, "-i", "in.npy", "-o", "link.npy")
    assert_array_equal(np.load("private.npy"), pixels.swapaxes(0, 1))
    assert Path("private.npy").stat().st_mode & 0o777 == 0o600


def test_info_shows_devices_and_limits(daemon):
    info = json.loads(pixmill("info", daemon.address, "--json").stdout)
    text = execute(BUILD / "bin/pixmill", "info", env={"PIXMILL_ADDRESS": daemon.address}).stdout
    assert info["devices"][0]["name"] in text
    assert ["max-steps", "4096"] in [line.split() for line in text.splitlines()]
    assert execute(BUILD / "bin/pixmill", "--version").stdout == f"pixmill {info['version']}\n"


def test_a_flag_wins_over_the_environment(daemon):
    with closed_port() as other:
        assert pixmill("info", daemon.address, env={"PIXMILL_ADDRESS": other}).returncode == 0


def test_a_proxy_is_not_used_for_a_local_daemon(daemon):
    with closed_port() as proxy:
        env = {"grpc_proxy": f"http://{proxy}", "no_grpc_proxy": "", "no_proxy": ""}
        assert pixmill("info", daemon.address, env=env).returncode == 0


@pytest.mark.parametrize(
    "command", ["info", "run -s [] -i in.png -o a.png", "bench -s [] --seconds 0.1 in.png"]
)
def test_no_daemon_gets_a_plain_message(command):
    subcommand, *arguments = command.split()
    with closed_port() as address:
        done = pixmill(subcommand, address, *arguments)
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr.startswith(f"pixmill: no daemon answers at {address} (Connection refused)\n")


def test_bench_reports_what_the_daemon_counted():
    # Each batch waits for all four callers.
    with Daemon(batch_delay_us=200_000, max_batch_size=4) as daemon:
        flags = "--concurrency 4 --connections 2 --requests 40 --warmup-seconds 0 --json in.png"
        done = pixmill("bench", daemon.address, "--steps", TRANSPOSE, *flags.split())
        served = daemon.metric("pixmill_requests_total", 'code="OK"')
    report = json.loads(done.stdout)
    assert (done.returncode, report["requests"], report["errors"]) == (0, 40, 0)
    assert served == 41  # With the trial.
    assert 3 < report["mean_batch_size"] <= 4
    assert report["rate"] == pytest.approx(40 / report["seconds"], rel=1e-3)
    assert 0 < report["p50_ms"] <= report["p99_ms"] <= 1000 * report["seconds"]


def test_bench_runs_for_its_time(daemon):
    flags = "--seconds 0.3 --warmup-seconds 0.1 --json in.png in.npy"
    report = json.loads(pixmill("bench", daemon.address, "-s", TRANSPOSE, *flags.split()).stdout)
    assert 0.3 <= report["seconds"] < 10
    assert report["requests"] >= 16
    assert report["errors"] == 0


def test_bench_names_a_file_that_can_never_succeed(daemon):
    Path("bad.png").write_text("no image")
    done = pixmill("bench", daemon.address, "-s", TRANSPOSE, "in.png", "bad.png")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("pixmill: bad.png: the file is not an image")


@pytest.mark.parametrize("photo", [[], ["in.png"]])
def test_the_demo_fills_eight_different_panels(daemon, photo):
    done = execute(BUILD / "bin/pixmill-demo", daemon.address, "sheet.png", *photo)
    assert (done.returncode, done.stderr) == (0, "")
    sheet = np.asarray(Image.open("sheet.png"))
    panels = [sheet[y : y + 360, x : x + 360] for y in (84, 524) for x in (24, 408, 792, 1176)]
    assert len({panel.tobytes() for panel in panels}) == 8
    assert min(panel.std(axis=(0, 1)).min() for panel in panels) > 10
    assert_array_equal(panels[1], panels[0].swapaxes(0, 1))
    assert_array_equal(panels[6], 255 - panels[0])

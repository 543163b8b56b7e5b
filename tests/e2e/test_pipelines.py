"""Named pipelines through the native service."""

import io
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from harness import Daemon, failed_start, pixmill
from PIL import Image
from pipeline_files import (
    ROOT,
    SHIPPED,
    added,
    clip,
    imagenet,
    opened,
    photo,
    reload,
    write_adder,
    write_pipeline,
)
from raw import TRANSPOSE, Connection, array_of, eventually, message, noise, request

TYPES = [None, "uint8", "int8", "uint16", "int16", "int32", "float16", "float32", "float64"]
X = np.arange(6, dtype=np.float32).reshape(3, 2)
OF_CLIENTS_ONLY = [
    "requests_total",
    "stage_duration_seconds_count",
    "batch_size_count",
    "kernel_launches_total",
    "bytes_total",
    "images_decoded_total",
]


def describe(daemon):
    with Connection(daemon.address) as connection:
        return connection.Describe(message("DescribeRequest"), timeout=120)


def respond(daemon, pipeline, outputs=(), **inputs):
    """Each input is an array, a file's bytes or a handle."""
    sent = message("RunRequest", pipeline=pipeline, outputs=list(outputs))
    for name, value in inputs.items():
        sent.inputs[name].CopyFrom(request([], value).inputs["x"])
    with Connection(daemon.address) as connection:
        return connection.Run(sent, timeout=120)


def run(daemon, pipeline, **inputs):
    (output,) = respond(daemon, pipeline, **inputs).outputs
    return array_of(output)


def refusal(daemon, pipeline, **inputs):
    with pytest.raises(grpc.RpcError) as caught:
        respond(daemon, pipeline, **inputs)
    return f"{caught.value.code().name}: {caught.value.details()}"


def signatures(daemon):
    def spell(tensors):
        return {t.name: "file" if t.image_file else (TYPES[t.dtype], *t.shape) for t in tensors}

    described = describe(daemon)
    assert described.pipelines == [info.name for info in described.pipeline_info]
    return {
        info.name: (spell(info.inputs), spell(info.outputs)) for info in described.pipeline_info
    }


def counts(daemon):
    return tuple(daemon.metric("pixmill_pipelines", state) for state in ("serving", "broken"))


def on_its_side():
    exif = Image.Exif()
    exif[0x0112] = 6
    return photo(400, 300, exif=exif)


@pytest.fixture(scope="module")
def shipped():
    with Daemon(pipelines=SHIPPED) as running:
        assert counts(running) == (5, 0), running.log()
        for series in OF_CLIENTS_ONLY:
            assert running.metric(f"pixmill_{series}") == 0, f"trial runs count in {series}"
        yield running


def test_describe_gives_inputs_and_outputs(shipped):
    image = {"image": "file"}
    assert signatures(shipped) == {
        "clip": (image, {"tensor": ("float32", 3, 224, 224)}),
        "face-align": (
            image | {"matrices": ("float32", -1, 2, 3)},
            {"faces": ("float32", -1, 3, 112, 112)},
        ),
        "imagenet": (image, {"tensor": ("float32", 3, 224, 224)}),
        "letterbox": (image, {"tensor": ("float32", 3, 640, 640)}),
        "thumbnail": (image, {"thumbnail": "file"}),
    }


def test_usual_photos_find_their_kernels_compiled(shipped):
    programs = shipped.metric("pixmill_programs")
    assert programs > 0
    for file in [photo(500, 375), photo(427, 640), on_its_side(), photo(200, 150, "PNG")]:
        for name in ["imagenet", "clip", "letterbox", "thumbnail"]:
            run(shipped, name, image=file)
        run(shipped, "face-align", image=file, matrices=np.ones((3, 2, 3), np.float32))
    assert shipped.metric("pixmill_programs") == programs


@pytest.mark.parametrize("reference", [imagenet, clip])
def test_classifiers_get_pillows_pixels(shipped, reference):
    for file in [photo(500, 375), photo(333, 641), photo(120, 90, "PNG"), on_its_side()]:
        result = run(shipped, reference.__name__, image=file)
        np.testing.assert_allclose(result, reference(file), atol=1e-5)


def test_letterbox_pads_and_says_where_the_photo_went(shipped):
    file = photo(1280, 720, "PNG")
    response = respond(shipped, "letterbox", image=file)
    halved = np.asarray(opened(file)).reshape(360, 2, 640, 2, 3).mean(axis=(1, 3))
    expected = np.pad(halved, [(140, 140), (0, 0), (0, 0)], constant_values=114)
    result = array_of(response.outputs[0]).transpose(1, 2, 0) * 255
    np.testing.assert_allclose(result, expected, atol=0.501)
    (placement,) = response.placements
    assert (placement.scale_y, placement.offset_x, placement.offset_y) == (0.5, 0, 140)


def test_face_align_crops_by_each_matrix(shipped):
    file = photo(300, 200)
    matrices = np.array([[[1, 0, -30], [0, 1, -40]], [[0, 1, 0], [1, 0, 0]]], np.float32)
    image = np.asarray(opened(file))
    expected = np.stack([image[40:152, 30:142], image[:112, :112].swapaxes(0, 1)])
    result = run(shipped, "face-align", image=file, matrices=matrices)
    np.testing.assert_allclose(result, expected.transpose(0, 3, 1, 2) / 127.5 - 1, atol=1e-6)


def test_thumbnail_is_the_middle_square(shipped):
    file = photo(768, 512)
    pixels, jpeg = respond(shipped, "thumbnail", [{"name": "pixels"}, {}], image=file).outputs
    expected = opened(file).resize((384, 256), Image.LANCZOS).crop((64, 0, 320, 256))
    np.testing.assert_array_equal(array_of(pixels), expected)
    saved = io.BytesIO()
    expected.save(saved, "JPEG", quality=85)
    np.testing.assert_array_equal(opened(jpeg.data), opened(saved.getvalue()))


def test_the_command_runs_a_pipeline(shipped, tmp_path):
    file = photo(320, 240)
    (tmp_path / "photo.jpg").write_bytes(file)
    arguments = ["--pipeline", "imagenet", "--input", "photo.jpg", "--output", "tensor.npy"]
    done = pixmill("run", shipped.address, *arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.load(tmp_path / "tensor.npy"), imagenet(file), atol=1e-5)


def test_a_request_must_fit_the_declared_inputs(shipped):
    file = photo(60, 60)
    assert run(shipped, "imagenet", any_name=file).shape == (3, 224, 224)
    assert "must be an image file's bytes, UINT8 [-1], or the decoded image" in refusal(
        shipped, "imagenet", image=X
    )
    assert refusal(shipped, "face-align", image=file).startswith(
        'INVALID_ARGUMENT: input "matrices" of pipeline "face-align": the request lacks it'
    )
    assert 'no input "matrix"; it takes "image", "matrices"' in refusal(
        shipped, "face-align", image=file, matrix=X
    )
    assert refusal(shipped, "resnet", image=file) == 'NOT_FOUND: pipeline "resnet" is not loaded'

    held = respond(shipped, "thumbnail", [{"keep": True}, {"name": "pixels", "keep": True}], x=file)
    jpeg, pixels = (output.handle for output in held.outputs)
    assert run(shipped, "imagenet", image=jpeg).shape == (3, 224, 224)
    assert run(shipped, "imagenet", image=pixels).shape == (3, 224, 224)


def test_format_version_1_still_opens():
    with Daemon(pipelines=ROOT / "tests/pipelines/version1") as daemon:
        assert signatures(daemon)["every-field"] == (
            {"photo": "file", "window": ("int32", 4), "levels": ("int8", -1, 2)},
            {
                "part": ("uint8", -1, -1, 3),
                "sum": ("float32", -1, 2),
                "pixels": ("uint8", -1, -1, 3),
            },
        )
        file = photo(30, 24, "PNG")
        window, levels = np.array([1, 2, 5, 3], np.int32), np.array([[3, -5]], np.int8)
        response = respond(daemon, "every-field", photo=file, window=window, levels=levels)
        part, total, pixels = response.outputs
        np.testing.assert_array_equal(array_of(part), np.asarray(opened(file))[2:5, 1:6, ::-1])
        assert array_of(total).tolist() == [[3, -3]]
        assert pixels.handle and pixels.shape == [24, 30, 3]


def test_constants_stay_on_every_device(tmp_path):
    background = np.random.default_rng(1).random((512, 512), np.float32)
    np.save(tmp_path / "background.npy", np.asfortranarray(background))
    write_pipeline(
        tmp_path,
        "offset",
        inputs=[{"name": "x", "dtype": "FLOAT32", "shape": []}],
        constants=[{"name": "background", "file": "background.npy"}],
        steps=[{"inputs": ["background", "x"], "add": {}}],
    )
    two_devices = {"POCL_DEVICES": "pthread pthread"}
    with Daemon(pipelines=tmp_path, device="cpu", env=two_devices) as daemon:
        copies = len(describe(daemon).devices)
        assert daemon.metric("pixmill_held_bytes") // background.nbytes == copies
        uploaded = daemon.metric("pixmill_bytes_total", "upload")
        result = run(daemon, "offset", x=np.array(2, np.float32))
        np.testing.assert_array_equal(result, background + 2)
        assert "loaded" not in reload(daemon)
        assert 0 < daemon.metric("pixmill_bytes_total", "upload") - uploaded < background.nbytes
        (tmp_path / "offset.json").unlink()
        reload(daemon)
        assert daemon.metric("pixmill_held_bytes") == 0
        assert refusal(daemon, "offset", x=X).startswith("NOT_FOUND")


def test_files_as_people_name_and_type_them_are_loaded_or_explained(tmp_path):
    for name, amount in [("upper", 2), ("both", 3), ("other", 4)]:
        write_adder(tmp_path, name, amount)
    good = (tmp_path / "both.json").read_text()
    (tmp_path / "upper.json").rename(tmp_path / "upper.JSON")
    (tmp_path / "other.json").rename(tmp_path / "both.Json")
    (tmp_path / "notepad.json.txt").write_text(good)
    (tmp_path / "wide.JSON").write_text(good, "utf-16")
    typed = {
        "// note\n" + good: "JSON has no comments",
        good.replace(": 1,", ": /* note */ 1,", 1): "JSON has no comments",
        good.replace(": 1,", ": 1, # note", 1): "JSON has no comments",
        good[:-1] + ",\n}": "JSON has no comma after the last item",
        "\n": "the file is empty",
        good + "\n// note": "JSON has no comments",
        good.replace('"', "'"): "JSON needs double quotes",
        good.replace('"x"', "\u201cx\u201d"): "a curly quote",
    }
    for i, text in enumerate(typed):
        (tmp_path / f"typed{i}.json").write_text(text)
    with Daemon(pipelines=tmp_path) as daemon:
        np.testing.assert_array_equal(run(daemon, "upper", x=X), added(X, 2))
        np.testing.assert_array_equal(run(daemon, "both", x=X), added(X, 3))
        assert '"both.Json" is not loaded: "both.json" has the same name' in daemon.log()
        assert '"notepad.json.txt" is not loaded' in daemon.log()
        assert "wide.JSON: the file has zero bytes, as UTF-16 does" in daemon.log()
        for i, cause in enumerate(typed.values()):
            [line] = [line for line in daemon.log().splitlines() if f"typed{i}.json:" in line]
            assert cause in line


def test_a_broken_file_keeps_its_last_good_version(tmp_path):
    folder = tmp_path / "pipelines"
    folder.mkdir()
    write_adder(folder, "adder", 2)
    file = folder / "adder.json"
    good = file.read_text()
    np.save(folder / "three.npy", np.ones(3, np.float32))
    np.save(folder / "long.npy", np.ones(2, np.uint64))
    np.save(tmp_path / "outside.npy", np.ones(2, np.float32))
    (folder / "link.npy").symlink_to(tmp_path / "outside.npy")
    (folder / "cut.npy").write_bytes((folder / "adder.npy").read_bytes()[:-1])
    os.mkfifo(folder / "pipe.npy")
    with Daemon(pipelines=folder) as daemon:
        for text, report in [
            (good[:-1], "adder.json:35:1: not valid JSON"),
            (good.replace("scale", "scael"), 'adder.json:31:14: steps[1].normalize: "scael"'),
            (good.replace("FLOAT32", "FLOAT"), 'adder.json:6:13: inputs[0].dtype: "FLOAT"'),
            (good.replace("adder.npy", "three.npy"), "adder.json:20:3: step 0 (add): "),
            (good.replace("adder.npy", "no.npy"), 'adder.json:16:12: constants[0].file: "no.npy"'),
            (good.replace("adder.npy", "link.npy"), "a link that leaves the pipeline's folder"),
            (good.replace("adder.npy", "pipe.npy"), "not a regular file"),
            (good.replace("adder.npy", "long.npy"), '"long.npy": '),
            (good.replace("adder.npy", "cut.npy"), '"cut.npy": '),
            (good[:-1] + ', "outputs": [{"shape": [5, 2]}]}', "shape: the steps give [-1,2]"),
        ]:
            file.write_text(text)
            assert report in reload(daemon)
            assert counts(daemon) == (1, 1)
            np.testing.assert_array_equal(run(daemon, "adder", x=X), added(X, 2))

        write_adder(folder, "adder", 3)
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
        reload(daemon)
        assert counts(daemon) == (1, 0)
        np.testing.assert_array_equal(run(daemon, "adder", x=X), added(X, 3))

        shutil.rmtree(folder)
        assert "cannot list" in reload(daemon)
        np.testing.assert_array_equal(run(daemon, "adder", x=X), added(X, 3))


def test_a_file_that_never_loaded_stops_nothing_else(tmp_path):
    # As Kubernetes lays out a ConfigMap.
    (tmp_path / "..data").mkdir()
    write_adder(tmp_path / "..data", "adder", 2)
    for name in ["adder.json", "adder.npy"]:
        (tmp_path / name).symlink_to(f"..data/{name}")
    image = [{"name": "image", "image_file": True}]
    write_pipeline(tmp_path, "bad", inputs=image, steps=[{"decode": {}}, {"resize": {"width": 8}}])
    for name in [".#adder.json", "notes.txt", "two\nlines.json"]:
        (tmp_path / name).write_text("")
    with Daemon(pipelines=tmp_path) as daemon:
        assert counts(daemon) == (1, 2)
        assert list(signatures(daemon)) == ["adder"]
        assert r'"two\nlines.json": a pipeline' in daemon.log()
        assert refusal(daemon, "bad", image=b"").startswith(
            'NOT_FOUND: pipeline "bad" is not loaded: bad.json:13:3: step 1 (resize): filter is'
        )


def test_steps_that_take_only_some_sizes_ask_for_an_example(tmp_path):
    image = {"name": "image", "image_file": True}
    steps = [{"decode": {}}, {"crop": {"x": 700, "width": 8, "height": 8}}]
    write_pipeline(tmp_path, "wide", inputs=[image], steps=steps)
    # Its usual sample is over this daemon's limit, so a smaller one stands in.
    write_pipeline(tmp_path, "any", inputs=[image], steps=steps[:1])
    with Daemon(pipelines=tmp_path, max_image_pixels=100_000) as daemon:
        assert '"image" of 640x480; example_shape sets' in refusal(daemon, "wide", image=b"")
        write_pipeline(tmp_path, "wide", inputs=[image | {"example_shape": [8, 800]}], steps=steps)
        reload(daemon)
        assert signatures(daemon)["wide"][1] == {"output": ("uint8", 8, 8, 3)}
        assert signatures(daemon)["any"][1] == {"output": ("uint8", -1, -1, 3)}


def test_random_steps_are_tried_every_way_that_they_can_go(tmp_path):
    def write(name, *steps, shape=(8, 6, 3)):
        inputs = [{"name": "x", "dtype": "UINT8", "shape": shape}]
        write_pipeline(tmp_path, name, inputs=inputs, steps=steps)

    small, rarely = {"crop": {"width": 4, "height": 4}}, {"probability": 1e-6}
    drawn = [{"field": "width", "uniform": {"low": 2, "high": 5}}]
    either = {"inputs": ["x", "other"], "one_of": {"weights": [1, 1e-6]}}
    write("drawn", small | {"parameters": drawn})
    write("listed", small | {"parameters": [{"field": "height", "per_item": {"values": [3, 5]}}]})
    write("nearly-always", small | {"probability": 1 - 1e-6}, shape=(-1, 4, 3))
    write("rare-choice", small | {"name": "other"}, either)
    write("never", small | {"probability": 0})
    write("mixed", small, {"cut_mix": {}}, {"transpose": {"perm": [0, 3, 1, 2]}})
    write("mixed-alone", {"cut_mix": {}}, shape=(2, 8, 6, 3))
    files = [{"name": x, "inputs": ["x"], "encode": {"format": x}} for x in ("PNG", "JPEG")]
    write("files", *files, {"inputs": ["PNG", "JPEG"], "one_of": {}})
    write("rare-fault", {"name": "other", "gamma": {"gamma": -1}}, either)
    write("two-types", {"convert": {"dtype": "FLOAT32"}} | rarely)
    with Daemon(pipelines=tmp_path) as daemon:
        assert {name: x[1]["output"] for name, x in signatures(daemon).items()} == {
            "drawn": ("uint8", 4, -1, 3),
            "listed": ("uint8", -1, 4, 3),
            "nearly-always": ("uint8", -1, 4, 3),
            "rare-choice": ("uint8", -1, -1, 3),
            "never": ("uint8", 8, 6, 3),
            "mixed": ("uint8", 3, 4, 4),
            "mixed-alone": ("uint8", 2, 8, 6, 3),
            "files": "file",
        }
        assert "gamma must be above 0" in daemon.log()
        assert "is FLOAT32 [8,6,3] or UINT8 [8,6,3]" in daemon.log()
        for series in [*OF_CLIENTS_ONLY, "items_total"]:
            assert daemon.metric(f"pixmill_{series}") == 0, f"trial runs count in {series}"
        x = noise(8, 6, 3)
        with Connection(daemon.address) as connection:
            sent = [request([], x, pipeline="drawn", draws={"seed": seed}) for seed in range(20)]
            crops = [array_of(connection.Run(each).outputs[0]) for each in sent]
        assert {crop.shape[1] for crop in crops} == {2, 3, 4, 5}
        assert all((crop == x[:4, : crop.shape[1]]).all() for crop in crops)


def test_a_reload_waits_for_room_in_a_full_daemon(tmp_path):
    settings = {"max_queued_bytes": 1_000_000, "batch_delay_us": 300_000}
    with Daemon(pipelines=tmp_path, **settings) as daemon, Connection(daemon.address) as connection:
        inputs = [{"name": "x", "dtype": "UINT8", "shape": [600, 600]}]
        write_pipeline(tmp_path, "turn", inputs=inputs, steps=TRANSPOSE)
        filler = connection.Run.future(request(TRANSPOSE, noise(600, 600)), timeout=120)
        eventually(lambda: daemon.metric("pixmill_queued_bytes") > 0 or filler.done())
        reload(daemon)
        assert counts(daemon) == (1, 0)
        assert filler.result().outputs


def test_sigterm_does_not_wait_for_a_reload(tmp_path):
    with Daemon(pipelines=tmp_path, batch_delay_us=1_000_000) as daemon:
        for i in range(60):
            write_adder(tmp_path, f"adder{i}", 2)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.process.terminate()
        assert daemon.process.wait(40) == 0
        assert "60 serving" not in daemon.log() and "is broken" not in daemon.log()


def test_a_missing_folder_stops_the_daemon(tmp_path):
    assert "--pipelines: cannot list" in failed_start("--pipelines", tmp_path / "none")


def test_reloading_under_load_drops_no_request_and_mixes_no_versions(tmp_path):
    versions = range(1, 13)
    write_adder(tmp_path, "adder", versions[0])
    stop = threading.Event()

    def load(daemon):
        seen = []
        while not stop.is_set() and len(seen) < 5000:
            result = run(daemon, "adder", x=X)
            (version,) = (v for v in versions if np.array_equal(result, added(X, v)))
            seen.append(version)
        return seen

    with Daemon(pipelines=tmp_path, batch_delay_us=5000) as daemon, ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(load, daemon) for _ in range(4)]
        try:
            for version in versions[1:]:
                write_adder(tmp_path, "adder", version)
                reload(daemon)
                np.testing.assert_array_equal(run(daemon, "adder", x=X), added(X, version))
        finally:
            stop.set()
        for client in clients:
            seen = client.result()
            assert seen == sorted(seen) and len(set(seen)) > 1

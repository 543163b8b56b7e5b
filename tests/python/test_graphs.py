"""Graphs, their placements and their errors."""

import pickle
import re
import weakref
from pathlib import Path

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pixmill import Input


def test_a_graph_has_named_inputs_constants_and_outputs(client, image, png):
    flipped = Input("a").flip(vertical=True)
    graphs = {"flipped": flipped, "both": flipped.concat(Input("b"), png), "a": Input("a")}
    result = client.execute(graphs, {"a": png, "b": image[:2]})
    assert list(result.arrays) == ["flipped", "both", "a"]
    assert_array_equal(result["flipped"], image[::-1])
    assert_array_equal(result["both"], np.vstack([image[::-1], image[:2], image]))
    assert_array_equal(result["a"], image)
    assert result.stats.launches >= 1
    assert list(client.execute(graphs, {"a": png, "b": png}, outputs=["both"]).arrays) == ["both"]


def test_a_graph_follows_each_calls_inputs_and_constants(client, image, png):
    offsets, factors = np.zeros(3, np.uint8), [1, 1, 1]
    shifted = Input() + offsets
    flipped, scaled = shifted.flip(vertical=True), Input() * factors
    for data in image, png, image, png:
        assert_array_equal(client.run(shifted, data), image)
    floats = image.astype(np.float32) + 300
    offsets[1] = 2
    assert_array_equal(client.run(shifted, floats), floats + offsets)
    both = client.execute({"first": shifted, "second": flipped}, floats)
    assert_array_equal(both["second"], (floats + offsets)[::-1])
    both = client.execute({"first": shifted, "second": scaled}, floats)
    assert_array_equal(both["second"], floats)
    assert client.run(scaled, image).dtype == np.uint8
    factors[0] = 0.5
    assert_array_equal(client.run(scaled, image), image * factors)


def test_a_graph_follows_a_constant_that_changes(client, image):
    offset, factors = pixmill.Constant(np.zeros(3, np.uint8)), ([1, 1, 1],)
    shifted, scaled = Input().maximum(offset), Input() * factors
    for graph in shifted, scaled:
        assert_array_equal(client.run(graph, image), image)
    offset.data, factors[0][0] = np.full(3, 99, np.uint8), 0.5
    assert_array_equal(client.run(shifted, image), np.maximum(image, 99))
    assert_array_equal(client.run(scaled, image), image * factors)


def test_an_output_does_not_keep_anothers_constants(client, image):
    lasting, constant = Input().flip(vertical=True), np.zeros(3, np.uint8)
    client.execute({"first": lasting, "second": lasting + constant}, image)
    watched = weakref.ref(constant)
    del constant
    assert watched() is None


def test_a_graph_that_has_run_is_freed_at_once(client, image):
    constant = np.zeros(3, np.uint8)
    graph, watched = Input() + constant, weakref.ref(constant)
    client.execute({"first": graph, "second": graph.flip(vertical=True)}, image)
    del graph, constant
    assert watched() is None


def test_an_input_may_have_any_name(client, image):
    graph = Input("step0").flip(vertical=True).concat(Input("data2"), image)
    joined = client.run(graph, {"step0": image, "data2": image[:1]})
    assert_array_equal(joined, np.vstack([image[::-1], image[:1], image]))


def test_steps_in_json_form(client, image):
    steps = [{"name": "turned", "transpose": {}}, {"flip": {"vertical": True}}]
    assert_array_equal(client.run(steps, image), image.swapaxes(0, 1)[::-1])
    assert_array_equal(client.execute(steps, image, outputs=["turned"]).array, image.swapaxes(0, 1))


def test_a_client_and_a_graph_can_go_to_another_process(client, image):
    held = client.upload(image)
    copy, graph = pickle.loads(pickle.dumps((client, Input().concat(held))))
    with copy:
        assert_array_equal(copy.run(graph, image), np.vstack([image, image]))
    del copy, graph
    assert_array_equal(client.download(held), image)


def test_a_placement_finds_the_pixels_again(client):
    image = np.zeros((60, 100, 3), np.uint8)
    image[20:40, 30:70] = 255
    boxed = Input().resize(50, 50, filter="nearest", fit="contain")
    graphs = {"part": boxed.crop(40, 30, x=5, y=8), "boxed": boxed}
    result = client.execute(graphs, image)
    for name in graphs:
        y, x = np.nonzero(result[name][..., 0])
        box = [x.min(), y.min(), x.max() + 1, y.max() + 1]
        assert_allclose(result.placement(name).to_input([box]), [[30, 20, 70, 40]])
        assert_allclose(result.placement(name).to_output([30, 20, 70, 40]), box)
    assert_allclose(result.placement("boxed").to_input([25, 0], clip=True), [50, 0])
    assert result.placement().input_size == (100, 60)
    assert result.placement().to_input(np.empty((0, 4))).shape == (0, 4)


def test_a_placement_passes_steps_that_leave_pixels_in_place(client, image):
    graph = Input().gamma(2).crop(9, 9, x=3, y=4).gaussian_blur(1).color_matrix(np.eye(3))
    assert_allclose(client.execute(graph, image).placement().to_input([0, 0]), [3, 4])


def test_a_placement_takes_only_points_and_boxes():
    placement = pixmill.Placement((640, 480), (2, 2), (0, 0))
    for convert in (placement.to_input, placement.to_output):
        assert convert([]).shape == (0,)
        for wrong in ([[100, 200, 300, 400, 0.9, 2]], [1, 2, 3], np.empty((0, 6)), 5):
            with pytest.raises(ValueError, match="leave out scores"):
                convert(wrong)


def test_the_daemons_reasons_are_exceptions(client, image, png):
    with pytest.raises(pixmill.BadRequest, match="crop") as raised:
        client.run(Input().transpose().crop(99, 99), image)
    assert (raised.value.step, raised.value.code) == (1, "INVALID_ARGUMENT")
    assert pickle.loads(pickle.dumps(raised.value)).step == 1
    with pytest.raises(pixmill.BadImage):
        client.decode(png.read_bytes()[:200])
    with pytest.raises(pixmill.OverLimit, match="max-tensor-bytes"):
        client.resize(image, 900_000, 900_000, filter="nearest")
    with pytest.raises(pixmill.OverLimit, match="max-request-bytes"):
        client.transpose(np.zeros((4200, 4200), np.uint8))
    with pytest.raises(pixmill.UnknownHandle):
        client.transpose(pixmill.Handle("none"))
    with pytest.raises(pixmill.UnknownPipeline, match="nowhere"):
        client.run("nowhere", png)
    with pytest.raises(FileNotFoundError):
        client.decode(png.with_name("missing.png"))


def test_an_error_about_a_file_names_it(client, png):
    bad, cut = png.with_name("bad.png"), png.with_name("cut.png")
    bad.write_text("no image")
    cut.write_bytes(png.read_bytes()[:200])
    for file in (bad, str(cut)):
        for call in (
            lambda x: client.concat(png, png, x),
            lambda x: client.run(Input("a").decode().add(Input("b")), {"a": x, "b": png}),
            lambda x: client.run([{"decode": {}}], x),
            lambda x: client.run("imagenet", x),
            lambda x: next(client.map("imagenet", [x])).array,
            client.upload,
        ):
            with pytest.raises(pixmill.BadImage, match=f"^{re.escape(str(file))}: .*decode"):
                call(file)
    with pytest.raises(pixmill.BadImage, match="^input 'b': step 1"):
        client.run(Input("a").add(Input("b")), {"a": png, "b": b"no image"})
    with pytest.raises(pixmill.BadRequest, match=r"^step 1 \(crop\)"):
        client.crop(png, 99, 99)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda c, x: c.resize(x, 9, filter="bilinear"), "filter: 'bilinear' is not one of near"),
        (lambda c, x: c.resize(x, 9, filter="bicubic"), "use 'cubic_antialias' for Pillow's"),
        (lambda c, x: c.resize(x, 9, filter=Image.Resampling.LANCZOS), "use 'lanczos_antialias'"),
        (lambda c, x: c.remap(x, x, interpolation="cv2.INTER_LINEAR"), "use 'linear'"),
        (lambda c, x: c.gaussian_blur(x, 1, border="edge"), "border: .*use 'replicate'"),
        (lambda c, x: c.convert(x, "fp16"), "dtype: .*use 'float16'"),
        (lambda c, x: c.run([{"warp": {"sampling": {"border": "wrap"}}}], x), "use 'PERIODIC'"),
        (lambda c, x: c.run([{"resize": {"filter": "area"}}], x), "filter: .*use 'AREA'"),
        (lambda c, x: c.resize(x, 9.5, filter="area"), "resize: .*(float|int)"),
        (lambda c, x: c.warp(x, np.eye(3, 2)), "2x3 or 3x3"),
        (lambda c, x: c.transpose(x.astype(np.uint64)), "no uint64 tensor"),
        (lambda c, x: c.warp(x, None), "matrix is None"),
        (lambda c, x: c.run(Input().transpose, x), "a method is not a graph"),
        (lambda c, x: c.transpose(object()), "is not an array"),
        (lambda c, x: c.run(Input("a").add(Input("b")), x), r"\['a', 'b'\]; give them as a dict"),
        (lambda c, x: c.run(Input("a").transpose(), {"b": x}), r"\['a'\], but it got \['b'\]"),
        (lambda c, x: c.run("imagenet", ["a.jpg", "b.jpg"]), r"map\(\)"),
        (lambda c, x: c.run("imagenet", np.array(["a.jpg"])), r"map\(\)"),
        (lambda c, x: c.run("imagenet", Path().glob("*.jpg")), r"map\(\)"),
        (lambda c, x: c.flip((Path("a.jpg"), b"bytes")), r"map\(\)"),
        (lambda c, x: c.concat([x, x], 1), "axis= by name"),
        (lambda c, x: c.concat([x, x], [x, x]), "in one list"),
        (lambda c, x: c.concat([]), "empty"),
        (lambda c, x: c.run([{"flipp": {}}], x), "flipp"),
        (lambda c, x: c.run({"flip": {}}, x), "go in a list"),
        (lambda c, x: c.run(Input().transpose(), x, priority="top"), "low, normal, high"),
        (lambda c, x: c.run(Input().transpose(), x, out=x), r"shared\(\)"),
        (lambda c, x: c.execute(Input().transpose(), x, keep=["other"]), "other"),
        (lambda c, x: c.execute(Input().transpose(), x, outputs=[]), "outputs"),
    ],
)
def test_a_mistake_is_named(client, image, mistake, message):
    with pytest.raises(pixmill.BadRequest, match=message):
        mistake(client, image)


def test_describe(client):
    description = client.describe()
    assert description.version == pixmill.__version__
    assert description.devices[0].healthy
    assert description.limits["max-request-bytes"] == 16 << 20

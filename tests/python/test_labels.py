"""Boxes, points and masks follow their image, in either layout."""

import io
import pickle
import warnings

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pixmill import Input, Placement, uniform

BOX = [30, 20, 50, 34]


@pytest.fixture
def marked():
    image = np.zeros((60, 100, 3), np.uint8)
    image[20:34, 30:50] = 255
    return image


def box_in(image):
    y, x = np.nonzero(np.atleast_3d(image)[..., 0] > 127)
    return [x.min(), y.min(), x.max() + 1, y.max() + 1]


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def augmented(image):
    turned = image.affine(angle=uniform(-30, 30)).flip(probability=0.5).gamma(uniform(0.8, 1.2))
    return turned.resize(120, 80, filter="linear").crop(110, 70, x=uniform(0, 10), y=uniform(0, 10))


def test_a_box_follows_flips_and_transposes_in_graphs_and_in_json(client, marked):
    for work in (
        Input().flip(vertical=True).crop(80, 50),
        Input().transpose().flip().resize(30, filter="nearest"),
        [{"flip": {"horizontal": True}}, {"resize": {"filter": "NEAREST", "width": 50}}],
    ):
        for _ in ("planned", "from the plan cache"):
            result = pickle.loads(pickle.dumps(client.execute(work, marked)))
            assert_allclose(result.placement().to_output(BOX), box_in(result.array))
            assert_allclose(result.placement().to_input([box_in(result.array)]), [BOX])
    assert result.step_placements()[0] == Placement((100, 60), (-1, 1), (100, 0))


def test_a_cached_plan_without_placements_does_not_serve_a_request_for_them(client, marked):
    graph = Input().crop(11, 13, x=2, y=3)
    with pytest.raises(ValueError, match="placements=True"):
        client.batch(graph, [marked]).placement(0)
    assert client.batch(graph, [marked], placements=True).placement(0).offset == (-2, -3)


def test_a_perspective_maps_points_both_ways_and_boxes_by_their_corners(client, marked):
    matrix = [[1.1, 0.3, -4], [-0.2, 0.9, 12], [0.002, 0.001, 1]]
    result = client.execute(Input().warp(matrix), marked)
    placement = result.placement()
    assert_allclose(placement.to_output(BOX), box_in(result.array), atol=1)
    points = [[[1, 2], [70, 55]]]
    assert_allclose(placement.to_input(placement.to_output(points)), points)
    assert np.isnan(placement.scale).all()
    assert placement.to_output([-900, 0, 9, 9], clip=True).tolist() == [0, 0, 100, 60]
    assert placement.to_input([]).shape == (0,)
    assert placement.to_input(np.empty((0, 4))).shape == (0, 4)
    assert_allclose(placement.then(placement).matrix, placement.matrix @ placement.matrix)


def test_a_placement_is_refused_where_there_is_none(client, marked):
    cropped = Input().crop(9, 9)
    for graph, reason in (
        (cropped.concat(cropped, axis=1), "side by side"),
        (cropped.mean(axes=0), "reduces"),
        (cropped.add(cropped.flip()), "placed differently"),
    ):
        with pytest.raises(ValueError, match=f"cannot follow.*{reason}"):
            client.execute(graph, marked).placement()


def test_a_constant_has_no_say_but_another_input_has(client, marked):
    half = Input("image").resize(50, filter="linear")
    result = client.execute(half.subtract(np.ones((30, 50, 3), np.uint8)), marked)
    assert result.placement().scale == (0.5, 0.5)

    masked = Input("mask").resize(100, filter="nearest").multiply(Input("image"))
    result = client.execute(masked, {"image": marked, "mask": np.ones((6, 10, 1), np.uint8)})
    with pytest.raises(ValueError, match="placed differently; choose one with input="):
        result.placement()
    assert result.placement(input="image").scale == (1, 1)
    assert result.placement(input="mask").scale == (10, 10)
    with pytest.raises(ValueError, match="not from 'photo'"):
        result.placement(input="photo")


def test_a_file_counts_as_its_upright_pixels(client, marked):
    exif = Image.Exif()
    exif[0x112] = 6
    sideways = saved(Image.fromarray(marked).rotate(90, expand=True), "JPEG", exif=exif)
    half = Input().resize(50, filter="linear")
    for graph in (half, half.encode(), half.encode().decode()):
        placement = client.execute(graph, sideways).placement()
        assert placement == Placement((100, 60), (0.5, 0.5), (0, 0))
    frame = Input().convert_color("nv12", "rgb").flip(vertical=True)
    assert client.execute(frame, np.zeros((90, 100), np.uint8)).placement().offset == (0, 60)


def test_each_row_has_the_placement_and_the_mask_of_its_own_draws(client, marked):
    image = augmented(Input("image"))
    graphs = {"image": image, "mask": Input("mask").decode("gray").follow(image, fill=9)}
    item = {"image": marked, "mask": saved(Image.fromarray(marked[..., 0] // 255 * 200))}
    items = [item, {**item, "mask": b"broken"}, *[item] * 5]
    with pytest.warns(RuntimeWarning, match="skips item 1"):
        (loaded,) = pixmill.Loader(graphs, items, device="cpu", client=client, placements=True)
    for batch in (loaded, client.batch(graphs, items, seed=4, placements=True)):
        assert len({tuple(box_in(row)) for row in batch["image"]}) == len(batch) == 6
        assert set(np.unique(batch["mask"])) == {0, 9, 200}
        for row in range(len(batch)):
            box = batch.placement(row).to_output(BOX)
            assert_allclose(box_in(batch["image"][row]), box, atol=1.6)
            assert_allclose(box_in(batch["mask"][row]), box, atol=1.6)
            assert_allclose(batch.placement(row, "mask").matrix, batch.placement(row).matrix)


def test_a_mask_and_a_box_follow_the_random_operators_in_either_layout(client, marked):
    nearest = {"interpolation": "nearest"}
    for layout, picture in (("hwc", marked), ("chw", marked.transpose(2, 0, 1))):
        image = Input().random_crop(96, height=60, padding=4, layout=layout)
        image = image.random_flip(layout=layout)
        image = image.random_affine(degrees=10, **nearest, layout=layout)
        image = image.random_perspective(distortion=0.2, **nearest, layout=layout)
        image = image.random_resized_crop(90, scale=(0.9, 1), filter="nearest", layout=layout)
        graphs = {"image": image, "mask": Input().follow(image, layout=layout)}
        batch = client.batch(graphs, [picture] * 4, seed=1, placements=True)
        assert_array_equal(batch["mask"], batch["image"])
        for row, pixels in enumerate(batch["image"]):
            plane = pixels[0] if layout == "chw" else pixels
            assert_allclose(box_in(plane), batch.placement(row).to_output(BOX), atol=2)


def test_rows_that_are_mixed_have_no_placement_and_no_mask(client, marked):
    image = Input().flip()
    batch = client.batch({"mixed": image.mix_up(), "own": image}, [marked] * 2, placements=True)
    assert batch.placement(1, "own").offset == (100, 0)
    with pytest.raises(ValueError, match="mixes the batch's rows"):
        batch.placement(1)
    with pytest.raises(pixmill.BadRequest, match="cannot follow an image through mix_up"):
        client.batch(Input().follow(image.mix_up()), [marked] * 2)


def test_a_palette_mask_keeps_its_colours_or_as_an_array_its_indices(client, marked):
    mask = Image.fromarray(marked[..., 0] // 255, "P")
    mask.putpalette([0, 0, 0, 128, 64, 0])
    image = Input("image").resize(33, 21, filter="cubic")
    graph = Input("mask").follow(image, filter="nearest_pillow")
    expected = mask.resize((33, 21), Image.NEAREST)
    assert_array_equal(client.run(graph, {"image": marked, "mask": np.asarray(mask)}), expected)
    colours = client.run(graph, {"image": marked, "mask": saved(mask)})
    assert_array_equal(colours, expected.convert("RGB"))


def test_a_channel_first_array_takes_a_layout_or_gets_a_warning(client, marked):
    planes = marked.transpose(2, 0, 1).copy()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        resized = client.resize(planes, 24, 22, filter="linear", layout="chw")
        expected = client.resize(marked, 24, 22, filter="linear")
        assert client.flip(planes, layout="hwc").shape == planes.shape
        client.run(Input().normalize(scale=2).transpose(1, 2, 0).flip(), planes)
    assert_array_equal(resized, expected.transpose(2, 0, 1))
    graph = Input().convert("float32").flip()
    for call in (client.run, lambda *_: client.batch(graph, [planes])):
        with pytest.warns(RuntimeWarning, match=r'flip .* \[3,H,W\]. Pass layout="chw"') as caught:
            call(graph, planes)
        assert caught[0].filename == __file__

"""MixUp and CutMix over the rows of a batch, and the labels that go with them."""

import numpy as np
import pixmill
import pytest
from batch_support import SMALL, assert_same
from numpy.testing import assert_allclose, assert_array_equal
from pixmill import Input

ROWS = np.random.default_rng(3).random((6, 8, 8, 3), np.float32)
THUMB = Input().resize(16, 12, filter="linear").normalize(scale=1 / 255)


def replayed(rows, mix):
    """With NumPy, as torchvision does it."""
    for step in (step for drawn in mix.draws for step in drawn.ran):
        before = np.roll(rows, 1, 0)
        if "mix_up" in step:
            weight = step["mix_up"]["weight"]
            rows = before * np.float32(1 - weight) + rows * np.float32(weight)
        else:
            x, y, width, height, *_ = step["cut_mix"]["box"]
            rows = rows.copy()
            rows[:, y : y + height, x : x + width] = before[:, y : y + height, x : x + width]
    return rows


def test_the_rows_that_succeed_are_mixed(client, photos):
    sources = [b"junk", *photos[:3], "absent.jpg", b"", *photos[3:6]]
    plain = client.batch(THUMB, sources).array
    for graph in (THUMB.mix_up(), THUMB.cut_mix(alpha=5)):
        batch = client.batch(graph, sources, seed=4)
        assert batch.indices.tolist() == [1, 2, 3, 6, 7, 8]
        assert batch.mix.partners.tolist() == [5, 0, 1, 2, 3, 4]
        assert 0 < batch.mix.weights[0] < 1
        assert_same(batch.array, replayed(plain, batch.mix))
        assert batch.stats.kernels[-1] == "mix_rows"


def test_soft_labels_are_the_shares_that_the_pixels_have(client):
    labels = [2, 0, 1, 1, 3, 0]
    flat = np.broadcast_to(np.eye(4, dtype=np.float32)[labels][:, None, None], (6, 9, 7, 4))
    x = Input()
    either = pixmill.one_of([x.mix_up(), x.cut_mix(), x])
    chosen = set()
    for seed in range(12):
        batch = client.batch(either, flat, seed=seed)
        chosen.add(batch.mix.draws[-1].chosen)
        assert_allclose(batch.soft_labels(4, labels), batch.array.mean((1, 2)), atol=1e-5)
    assert chosen == {0, 1, 2}

    both = client.batch(x.mix_up().mix_up(), flat)
    assert_allclose(both.soft_labels(4, labels), both.array.mean((1, 2)), atol=1e-5)
    with pytest.raises(ValueError, match="several steps"):
        both.mix.weights  # noqa: B018
    with pytest.raises(ValueError, match="several steps"):
        client.batch({"a": x.mix_up(), "b": x.cut_mix()}, flat).soft_labels(4, labels)
    with pytest.raises(ValueError, match="label 3 is not one of 3"):
        both.soft_labels(3, labels)

    plain = client.batch(x.flip(), flat)
    assert plain.mix is None
    assert_array_equal(plain.soft_labels(4, labels), np.eye(4)[labels])


def test_a_skipped_mix_leaves_the_rows_and_their_labels(client):
    batch = client.batch(Input().mix_up(probability=0), ROWS)
    assert_same(batch.array, ROWS)
    assert batch.mix.weights.tolist() == [1] * 6


def test_later_steps_take_the_whole_batch_and_other_outputs_stay_apart(client, photos):
    offsets = pixmill.Constant(np.float32([1, 2, 3])).multiply(np.float32(2))
    mixed = THUMB.mix_up(weight=0.25).add(offsets).transpose(0, 3, 1, 2)
    work = {"file": THUMB.convert("uint8").encode("png"), "mixed": mixed, "plain": THUMB}
    batch = client.batch(work, photos[:4])
    assert_same(batch["plain"], client.batch(THUMB, photos[:4]).array)
    expected = replayed(batch["plain"], batch.mix) + np.float32([2, 4, 6])
    assert_same(batch["mixed"], expected.transpose(0, 3, 1, 2))
    assert [file[1:4] for file in batch["file"]] == [b"PNG"] * 4
    assert client.batch(work, photos[:4], outputs=["plain"]).mix is None


def test_masks_and_targets_are_mixed_as_their_images_are(client):
    image, mask = Input("image"), Input("mask")
    sources = {"image": ROWS, "mask": ROWS[..., :1].transpose(0, 3, 1, 2)}
    for mixed in (
        {"image": image.mix_up(), "mask": mask.mix_up()},
        {"image": image.cut_mix(alpha=9), "mask": mask.cut_mix(alpha=9, layout="chw")},
    ):
        batch = client.batch(mixed, sources)
        assert 0 < batch.mix.weights[0] < 1
        assert_array_equal(batch["mask"][:, 0], batch["image"][..., 0])


def test_a_batch_is_mixed_as_its_array_is(client):
    batch = client.batch(Input().cut_mix(alpha=9), ROWS, seed=1)
    assert_same(client.run(batch.mix.draws[0].ran, ROWS), batch.array)


def test_each_batch_of_a_loader_has_its_own_draw(client):
    def weights(epoch=0, **options):
        rows = np.eye(12, dtype=np.float32)
        loader = pixmill.Loader(
            Input().mix_up(), rows, 4, "cpu", range(12), client=client, **options
        )
        loader.set_epoch(epoch)
        batches = list(loader)
        for batch in batches:
            assert_allclose(batch.soft_labels(12), batch.array, atol=1e-6)
        return [batch.mix.weights[0] for batch in batches]

    first = weights()
    assert weights(prefetch=1) == first
    assert len({*first, *weights(epoch=1), *weights(seed=1), *weights(shuffle=True)}) == 12


def test_a_batch_that_takes_several_calls_is_mixed_within_each(client, png, image, monkeypatch):
    monkeypatch.setattr(pixmill._batch_job, "_ITEMS_PER_CALL", 3)
    sources = [b"junk", png, image // 2, b"junk", b"junk", b"junk", image // 3, png, image // 5]
    plain = client.batch(SMALL, sources).array
    batch = client.batch(SMALL.mix_up(alpha=3), sources)
    assert batch.mix.partners.tolist() == [1, 0, 4, 2, 3]
    assert len(set(batch.mix.weights)) == 2
    assert_allclose(batch.array, batch.mix.apply(plain), atol=1e-6)


def test_a_batch_without_rows_is_not_mixed(client):
    batch = client.batch(THUMB.mix_up(), [b"junk", b""])
    assert (len(batch), len(batch.errors), batch.mix) == (0, 2, None)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (Input().mix_up(), r"rows to mix: items \d and \d give .* do not stack"),
        (THUMB.mix_up().transpose(2, 0, 1), r"step 4 \(transpose\)"),
        (THUMB.mix_up().transpose(1, 0, 2, 3), "must keep its first axis"),
        (THUMB.mix_up(alpha=-1), r"step 3 \(mix_up\): alpha"),
        (THUMB.mix_up(weight=pixmill.per_item([0, 1, 1])), "none can be per_item"),
        (THUMB.mix_up().encode(), r"step 4 \(encode\).*whole batch"),
    ],
)
def test_what_cannot_be_mixed_fails_the_call(client, photos, graph, message):
    with pytest.raises(pixmill.BadRequest, match=message):
        client.batch(graph, photos[:3])

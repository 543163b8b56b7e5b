"""An item's random parameters depend only on the seed, the epoch and its position."""

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pixmill import Input
from stand_in import StandIn, failure

ONES = np.ones((12, 1, 1, 1), np.float32)


def gain(parameter):
    """On ones, it gives the parameter itself."""
    return Input().gamma(1, gain=parameter)


DRAWN = gain(pixmill.uniform(1, 2))


def epoch_of(loader, epoch):
    loader.set_epoch(epoch)
    return {
        int(i): x.item()
        for batch in loader
        for i, x in zip(batch.indices, batch.array, strict=True)
    }


def test_each_constructor_gives_its_numbers(client):
    def numbers(parameter):
        return client.batch(gain(parameter), np.ones((400, 1, 1, 1), np.float32)).array.ravel()

    assert_allclose(numbers(np.float32(1.5)), 1.5, rtol=1e-4)
    assert_allclose(numbers(pixmill.per_item(range(1, 401))), range(1, 401), rtol=1e-4)
    assert set(numbers(pixmill.choice([2, 5])).round(3)) == {2, 5}
    quartiles = [0.25, 0.5, 0.75]
    assert_allclose(np.quantile(numbers(pixmill.uniform(2, 6)), quartiles), [3, 4, 5], atol=0.4)
    logarithms = np.log2(numbers(pixmill.log_uniform(1, 16)))
    assert_allclose(np.quantile(logarithms, quartiles), [1, 2, 3], atol=0.4)
    normal = numbers(pixmill.normal(20, 2))
    assert_allclose([normal.mean(), normal.std()], [20, 2], atol=0.4)


def test_steps_in_json_form_take_numbers_and_constructors(client):
    steps = [{"gamma": {"gamma": 1, "gain": pixmill.uniform(1, 2)}}]
    assert client.run(steps, ONES[0], seed=5) == client.run(DRAWN, ONES[0], seed=5)
    with pytest.raises(pixmill.BadRequest, match="^steps: "):
        client.run([{"gamma": {"gamma": "dark"}}], ONES[0])
    with pytest.raises(pixmill.BadRequest, match="^gamma: "):
        gain((1, 2))


def test_any_number_of_any_operator_may_be_drawn(client):
    columns = np.arange(8, dtype=np.uint8).reshape(1, 1, 8, 1).repeat(200, axis=0)
    crops = client.batch(Input().crop(1, 1, x=pixmill.uniform(2, 5)), columns).array
    assert set(crops.ravel()) == {2, 3, 4, 5}
    shifted = Input().warp([[1, 0, pixmill.per_item([-1, -6])], [0, 1, 0]])
    assert client.batch(shifted, columns[:2]).array[:, 0, 0, 0].tolist() == [1, 6]
    steps = [{"normalize": {"mean": [10, pixmill.choice([20])]}}]
    assert client.run(steps, np.zeros((1, 2), np.uint8)).tolist() == [[-10, -20]]


def test_items_skip_a_step_or_take_one_of_several(client):
    ones, x = np.ones((600, 1, 1, 1), np.float32), Input()
    doubled = client.batch(x.multiply(2, probability=0.25), ones).array
    assert np.mean(doubled == 2) == pytest.approx(0.25, abs=0.06)
    assert set(doubled.ravel()) == {1, 2}
    # The last choice cannot run, and is never taken.
    chosen = pixmill.one_of([x, x.add(1).multiply(5), x.crop(9, 9)], weights=[1, 3, 0])
    batch = client.batch(chosen, ones)
    assert np.mean(batch.array == 10) == pytest.approx(0.75, abs=0.06)
    assert set(batch.array.ravel()) == {1, 10} and not batch.errors


def test_the_returned_draws_give_the_same_bytes(client, image):
    x = Input().gamma(pixmill.uniform(0.5, 2))
    x = x.flip(probability=0).flip(vertical=True, probability=1)
    result = client.execute(pixmill.one_of([x.gamma(2), x], [0, 1]), image, seed=4, draws=True)
    assert [(len(step.ran), step.chosen) for step in result.draws] == [
        (1, None),
        (0, None),
        (1, None),
        (0, 1),
    ]
    again = [step for drawn in result.draws for step in drawn.ran]
    assert_array_equal(client.run(again, image), result.array)
    assert client.execute(x, image).draws == []


def test_run_map_and_batch_agree(client):
    rows = client.batch(DRAWN, ONES, seed=7).array
    assert len(np.unique(rows)) == len(ONES)
    assert_array_equal([item.array for item in client.map(DRAWN, ONES, seed=7)], rows)
    assert_array_equal(client.run(DRAWN, ONES[0], seed=7), rows[0])
    assert_array_equal(client.download(client.keep(DRAWN, ONES[0], seed=7)), rows[0])
    assert not np.isin(client.batch(DRAWN, ONES, seed=-7).array, rows).any()


def test_neither_a_split_nor_a_missing_file_moves_a_draw(client, image, png, monkeypatch):
    graph = Input().gamma(pixmill.uniform(0.5, 2))
    whole = client.batch(graph, [png] * 8, seed=3).array
    monkeypatch.setattr(pixmill._batch_job, "_ITEMS_PER_CALL", 3)
    batch = client.batch(graph, [png, png.with_name("absent"), *[png] * 3, b"", png, png], seed=3)
    assert batch.indices.tolist() == [0, 2, 3, 4, 6, 7]
    assert_array_equal(batch.array, whole[batch.indices])
    assert len({row.tobytes() for row in whole}) == 8


def test_a_file_and_its_array_get_the_same_draws(client, image, png):
    graph = Input().gamma(pixmill.uniform(0.5, 2))
    assert_array_equal(client.run(graph, png, seed=3), client.run(graph, image, seed=3))


def test_a_loader_draws_by_position_whatever_its_order(client):
    def loader(**options):
        return pixmill.Loader(DRAWN, ONES, device="cpu", seed=7, client=client, **options)

    plain = loader(batch_size=12)
    first, second = epoch_of(plain, 0), epoch_of(plain, 1)
    assert list(first.values()) == client.batch(DRAWN, ONES, seed=7).array.ravel().tolist()
    assert not set(first.values()) & set(second.values())
    ranks = [loader(batch_size=4, shuffle=True, rank=rank, world_size=2) for rank in (0, 1)]
    assert epoch_of(ranks[0], 1) | epoch_of(ranks[1], 1) == second


def test_an_iteration_keeps_the_epoch_that_it_began_with(client):
    loader = pixmill.Loader(DRAWN, ONES, batch_size=2, device="cpu", client=client, prefetch=1)
    expected, batches = epoch_of(loader, 0), iter(loader)
    loader.set_epoch(1)
    assert np.concatenate([x.array for x in batches]).ravel().tolist() == list(expected.values())


def test_an_item_that_map_sends_again_keeps_its_position():
    busy = failure("RESOURCE_EXHAUSTED", retry_after_ms=1)
    with StandIn(None, busy) as server, pixmill.Client(server.address) as client:
        assert not any(item.error for item in client.map(DRAWN, ONES[:3], window=1, seed=9))
    sent = [(x.draws.seed, *x.draws.positions) for x in server.requests]
    assert sent == [(9, 0), (9, 1), (9, 1), (9, 2)]


def test_a_batch_says_what_each_row_drew(client, png, image, monkeypatch):
    monkeypatch.setattr(pixmill._batch_job, "_ITEMS_PER_CALL", 4)
    graph = Input().gamma(pixmill.uniform(0.5, 2)).flip(probability=0.5)
    sources = [png, b"junk", "absent.png", *[png] * 9]
    batch = client.batch(graph, sources, draws=True)
    assert {len(flip.ran) for _, flip in batch.draws} == {0, 1}
    for row, draws in zip(batch.array, batch.draws, strict=True):
        assert_array_equal(client.run([step for x in draws for step in x.ran], image), row)
    assert client.batch(graph, sources).draws is None

    loader = pixmill.Loader(graph, [png] * 12, 5, "cpu", shuffle=True, client=client, draws=True)
    drawn = {i: x for each in loader for i, x in zip(each.indices, each.draws, strict=True)}
    assert [drawn[i] for i in batch.indices] == batch.draws

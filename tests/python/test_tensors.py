"""The operators on tensors, beside NumPy."""

import operator

import numpy as np
import pixmill
import pytest
from batch_support import assert_same
from pixmill import Constant, Input

X = Input()
FLOATS = np.float32([[1, np.nan, -3, 1], [np.inf, 0.1, 7, 7], [-2, -2, 0.5, 0]])


def test_a_nan_spreads_and_the_first_of_equals_wins(client):
    assert_same(client.minimum(FLOATS, FLOATS[0]), np.minimum(FLOATS, FLOATS[0]))
    assert_same(client.maximum(0.5, FLOATS), np.maximum(0.5, FLOATS))
    assert_same(client.clamp(FLOATS, -1, 2), FLOATS.clip(-1, 2))
    assert_same(client.compare(FLOATS, 7, "not_equal"), FLOATS != 7)
    assert_same(client.max(FLOATS, 1, keep_axes=True), FLOATS.max(1, keepdims=True))
    assert_same(client.argmax(FLOATS, 1), FLOATS.argmax(1))
    assert_same(client.run(X.argmax(0).compare(1, "equal"), FLOATS), FLOATS.argmax(0) == 1)


def test_a_number_takes_the_tensors_type_in_either_place(client, image, png):
    assert_same(client.subtract(255, png), 255 - image)
    assert_same(client.subtract([255] * 3, image), 255 - image)
    assert_same(client.subtract(np.int64(255), image), 255 - image)
    assert_same(client.multiply(np.float64(0.5), image), image * np.float32(0.5))
    borrowed = pixmill.Handle((held := client.upload(image)).name)
    assert_same(client.subtract(255, borrowed), 255 - image)
    del held
    expected = image / np.float32(255) * np.float32([1, 2, 3])
    assert_same(client.run(X / 255 * [1, 2, 3], image), expected)
    mask = image[..., :1] > 99
    assert_same(client.select(mask, image, [9, 8, 7]), np.where(mask, image, np.uint8([9, 8, 7])))
    assert_same(client.compare(256, image, "greater"), np.ones_like(image, bool))
    assert_same(client.multiply(mask, 300), mask.astype(np.int32) * 300)
    odd = np.int32([2**24, 2**24 + 1])
    assert client.compare(2.0**24 + 1, odd, "equal").tolist() == [False, True]
    assert client.run(X.sum() - 1, odd) == 2**25


def test_a_number_that_two_steps_read_suits_each(client):
    number, half = Constant(0.1), np.float16([0.1])
    graphs = {"half": X.compare(number, "equal"), "full": X.convert("float32") < number}
    assert [x.item() for x in client.execute(graphs, half).arrays.values()] == [True, True]


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "lt", "le", "gt", "ge"])
def test_pythons_operators(client, name):
    apply, row = getattr(operator, name), np.float32([1, 2, 7, -4])
    with np.errstate(divide="ignore"):
        for other in (7, row):
            assert_same(client.run(apply(X, other), FLOATS), apply(FLOATS, other))
        assert_same(client.run(apply(row, X), FLOATS), apply(row, FLOATS))


def test_tensors_of_two_types_meet_as_in_numpy(client, image):
    assert_same(client.run(X * np.float32([0.5, 1, 2]), image), image * np.float32([0.5, 1, 2]))
    assert_same(client.run(X - np.int8([1, -2, 3]), image), image - np.int8([1, -2, 3]))


def test_a_graph_is_still_a_key_and_no_sequence():
    assert {X: 1, -X: 2}[X] == 1
    assert X + 1
    with pytest.raises(TypeError, match="minimum"):
        assert 0 < X < 5
    with pytest.raises(TypeError, match="not iterable"):
        list(X)


def test_indexing(client, image):
    at = np.s_
    for index in (at[2:-3, ::-2], at[..., ::-1], at[-1], at[4, :, 1], at[None, 5:, ..., 0, None]):
        assert_same(client.run(X[index], image), image[index])
    for index in (at[::0], at[..., 0, ...], [0, 1], True, X > 0, 30):
        with pytest.raises(pixmill.BadRequest):
            client.run(X[index], image)


def test_a_list_of_one_or_none(client, image):
    for others in ([], (), [image]):
        expected = np.stack([image, *others])
        assert_same(client.run(X.concat(others, stack=True), image), expected)
        assert_same(client.concat(image, others, stack=True), expected)
        assert_same(client.concat([image, *others], stack=True), expected)
    assert_same(client.run(pixmill.one_of([X]), image), image)

"""Each ONNX operator: its own node tests, and more against ONNX Runtime. `test-full` runs this."""

import copy
import re
import warnings

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_allclose
from onnx_models import Builder, check, onnx, pixels
from pixmill._onnx.translation import TRANSLATORS

# What pixmill refuses, with the words that say so.
REFUSED = {
    r"_(max|average)pool_[13]d": r"only \[N,C,H,W\]",
    r"convtranspose_[13]d": r"only \[N,C,H,W\]",
    r"argmax|test_dropout.*mask": "its output",
    r"training": "training mode",
    r"tf_crop_and_resize": "tf_crop_and_resize",
    r"not_larger|not_smaller": "keep_aspect_ratio_policy",
    r"test_gather_": "only one index",
    r"test_matmul_(3d|4d|bcast|1d)": "one matrix",
    r"test_pow(_example|_bcast_array|_types.*)?$": "whole exponent",
    r"test_expand_": "only before arithmetic",
}
# These take a side of 2.4 pixels for what PyTorch and ONNX Runtime round down to 2.
DISPUTED = r"resize_downsample_scales_(linear|cubic)_align_corners"


def node_tests():
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases()
    for case in cases:
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        ops = {x.op_type for x in graph.node}
        if len(graph.node) > 1 or not ops <= set(TRANSLATORS) or ops & {"Cast", "CastLike"}:
            continue
        is_float = all(getattr(x, "dtype", None) == np.float32 for x in (inputs[0], outputs[0]))
        if is_float and inputs[0].size and outputs[0].size and not re.search(DISPUTED, case.name):
            yield pytest.param(case, id=case.name)


def with_constants(model, inputs):
    """All inputs but the first become the model's own, as weights are."""
    model = copy.deepcopy(model)
    for info, array in list(zip(model.graph.input, inputs, strict=True))[1:]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), info.name))
    return model


def check_outputs(client, case, graphs):
    work = graphs if isinstance(graphs, dict) else {"output": graphs}
    result = client.execute(work)
    for name, wanted in zip(work, case.data_sets[0][1], strict=True):
        assert result[name].shape == wanted.shape
        scale = abs(wanted[np.isfinite(wanted)]).max(initial=1)
        assert_allclose(result[name], wanted, rtol=case.rtol, atol=1e-5 * scale)


@pytest.mark.parametrize("case", list(node_tests()))
def test_onnx_node_test(client, case):
    inputs = [np.asarray(x) for x in case.data_sets[0][0]]
    model = with_constants(case.model, inputs)
    if words := next((y for x, y in REFUSED.items() if re.search(x, case.name)), None):
        with pytest.raises(ValueError, match=words):
            pixmill.from_onnx(model)
        return
    check_outputs(client, case, pixmill.from_onnx(model)(inputs[0]))
    op = case.model.graph.node[0].op_type
    needs_constants = op in (
        "BatchNormalization",
        "ConvTranspose",
        "Dropout",
        "Pow",
        "Resize",
        "Upsample",
    )
    if len(inputs) > 1 and all(x.dtype == np.float32 for x in inputs) and not needs_constants:
        check_outputs(client, case, pixmill.from_onnx(case.model)(*inputs))


def transposed(b, x, kernel, group=1, **attributes):
    weights = b.normal(8, 8 // group, *kernel)
    return b.Relu(b.ConvTranspose(x, weights, b.normal(8), group=group, **attributes))


def shuffled(b, x):
    split = b.Concat(b.size(x, 0), [2, -1], b.Shape(x, start=2), axis=0)
    return b.Reshape(b.Transpose(b.Reshape(x, split), perm=[0, 2, 1, 3, 4]), b.Shape(x))


def padded_to_eights(b, x):
    sides = b.Shape(x, start=2)
    missing = b.Mod(b.Neg(sides), 8)
    x = b.Pad(x, b.Concat([0] * 6, missing, axis=0), mode="reflect")
    x = b.AveragePool(x, kernel_shape=[8, 8], strides=[8, 8])
    return b.Slice(b.Resize(x, "", [1.0, 1, 8, 8], mode="linear"), [0, 0], sides, [2, 3])


def centre_cropped(b, x):
    small = b.MaxPool(x, kernel_shape=[4, 7])
    sides = b.Shape(small, start=2)
    start = b.Div(b.Sub(b.Shape(x, start=2), sides), 2)
    return b.Concat(b.Slice(x, start, b.Add(start, sides), [2, 3]), small, axis=1)


def group_normalized(b, x):
    groups = b.InstanceNormalization(b.Reshape(x, [0, 2, -1]), [1.0, 1], [0.0, 0])
    return b.Mul(b.Reshape(groups, b.Shape(x)), b.normal(8).reshape(8, 1, 1))


def excited(b, x):
    gate = b.HardSigmoid(b.conv(b.ReduceMean(x, [-1, -2]), 8, 8, 1))
    return b.Mul(b.Expand(gate, b.Shape(x)), x)


def resized_like(b, x, **attributes):
    small = b.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    return b.Sub(x, b.Resize(small, "", "", b.Shape(x), **attributes))


def scaled_in_floats(b, x):
    sides = b.Floor(b.Mul(b.Cast(b.Shape(x, start=2), to=onnx.TensorProto.FLOAT), 0.7))
    sizes = b.Concat(b.Shape(x, end=2), b.Cast(sides, to=onnx.TensorProto.INT64), axis=0)
    return b.Resize(x, "", "", sizes, mode="cubic")


def shrunk_often(b, x):
    """Each size is needed twice for the next."""
    for _ in range(12):
        sides = b.Shape(x, start=2)
        x = b.Slice(x, [0, 0], b.Max(b.Sub(sides, b.Mod(sides, 3)), [20, 20]), [2, 3])
        x = b.Pad(x, [0, 0, 1, 0, 0, 0, 0, 1])
    return x


LOCAL = {
    "transposed 2 by 2": lambda b, x: transposed(b, x, (2, 2), strides=[2, 2]),
    "transposed with output_padding": lambda b, x: transposed(
        b, x, (3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]
    ),
    "transposed in groups": lambda b, x: transposed(
        b, x, (5, 2), group=2, strides=[3, 3], pads=[4, 0, 2, 1], dilations=[1, 2]
    ),
    "transposed without a stride": lambda b, x: transposed(b, x, (3, 3), pads=[3, 0, 0, 1]),
    "unequal strides": lambda b, x: transposed(b, x, (2, 3), strides=[1, 2]),
    "same padding": lambda b, x: b.conv(x, 8, 8, 4, stride=3, auto_pad="SAME_LOWER"),
    "no padding": lambda b, x: b.conv(b.conv(x, 8, 8, 5, 2, auto_pad="VALID"), 8, 8, group=8),
    "dilated": lambda b, x: b.Clip(b.conv(x, 8, 8, dilations=[3, 2]), 0.0, 6.0),
    "ceil_mode": lambda b, x: b.AveragePool(
        x, kernel_shape=[3, 2], strides=[2, 3], pads=[1, 0, 1, 1], ceil_mode=1
    ),
    "cubic": lambda b, x: b.Resize(x, "", [1.0, 1, 3, 1.5], mode="cubic"),
    "antialiased": lambda b, x: b.Resize(x, "", [1.0, 1, 0.25, 0.5], mode="linear", antialias=1),
    "space to depth": lambda b, x: b.conv(
        b.SpaceToDepth(b.Resize(x, "", [1.0, 1, 2, 2]), blocksize=2), 32, 8
    ),
    "every other pixel": lambda b, x: b.Slice(x, [1, 0], [2**62, -1], [2, 3], [2, 3]),
    "channel shuffle": lambda b, x: b.conv(shuffled(b, x), 8, 8),
    "split": lambda b, x: b.Mul(*b.Split(x, axis=1, num_outputs=2, outputs=2)),
    "padded channels": lambda b, x: b.Softmax(b.Pad(x, [0, 0, 2, -1, 0, 0, 1, 3], 2.0), axis=1),
    "padded to a multiple": padded_to_eights,
    "silu": lambda b, x: b.Mul(b.Sigmoid(x), x),
    "hard swish": lambda b, x: b.Mul(x, b.HardSigmoid(x, alpha=1 / 6)),
    "wide batch norm": lambda b, x: b.Relu(b.batch_norm(b.Concat(*[x] * 9, axis=1), 72)),
    "channel statistics": lambda b, x: b.Mul(x, b.Sub(b.ReduceMax(x, [1]), b.ReduceMean(x, [1]))),
}
GLOBAL = {
    "mirrored": lambda b, x: b.Add(x, b.Slice(x, [-1], [-(2**62)], [3], [-1])),
    "sizes of sizes": shrunk_often,
    "centre crop": centre_cropped,
    "group norm": group_normalized,
    "squeeze and excite": excited,
    "corners": lambda b, x: resized_like(
        b, x, mode="linear", coordinate_transformation_mode="align_corners"
    ),
    "nearest to a size": resized_like,
    "sizes in floats": scaled_in_floats,
    "odd scale": lambda b, x: b.Flatten(b.Resize(x, "", [1.0, 1, 0.7, 1.3], mode="linear")),
    "wrapped": lambda b, x: b.Pad(x, [0, 1, 2, 3, 1, 0, 3, 2], mode="wrap"),
    "linear on pixels": lambda b, x: b.Add(
        b.MatMul(b.Transpose(x, perm=[0, 2, 3, 1]), b.normal(8, 8)), b.normal(8)
    ),
}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", LOCAL | GLOBAL)
def test_on_images_of_any_size(client, name, dtype):
    b = Builder()
    model = b.model((LOCAL | GLOBAL)[name](b, b.conv("x", 3, 8)))
    shapes = [(1, 3, 40, 48), (2, 3, 37, 50), (1, 3, 47, 35)]
    whole = check(client, model, *shapes, dtype=dtype)
    assert (pixmill.from_onnx(model).overlap is not None) == (name in LOCAL)
    if name in LOCAL and dtype == "float32":
        assert check(client, model, *shapes, tile=6).stats.launches > 4 * whole.stats.launches


def test_a_thousand_layers_fit_a_request_and_a_pipeline(client, tmp_path):
    b, x = Builder([1, 16, 2, 2]), "x"
    for _ in range(1000):
        x = b.Relu(b.Add(b.Mul(b.conv(x, 16, 16, 1), 0.01), x))
    check(client, b.model(x), b.shape)
    graph = pixmill.from_onnx(b.model(x))(pixmill.Input())
    pixmill.save_pipeline(graph, tmp_path / "deep.json", inputs={"input": pixels(*b.shape)})
    assert repr(graph).count("conv2d") == 1000

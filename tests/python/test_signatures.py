"""The operators' released signatures, which generating them must not change."""

import inspect

import pixmill
import pytest

RELEASED = {
    "abs_diff": "other, *, dtype=None, overflow='saturate', quantization=None",
    "add": "other, *, dtype=None, overflow='saturate', quantization=None",
    "concat": "*others, axis=0, stack=False, quantization=None",
    "conv2d": (
        "weights, bias=None, *, padding=0, stride=1, dilation=1, groups=1, "
        "activation=None, layout='nchw', algorithm=None, precision='full'"
    ),
    "convert": "dtype, *, quantization=None",
    "convert_color": "source, target, *, yuv_matrix='bt601', full_range=False",
    "crop": "width=0, height=0, *, x=None, y=None, window=None, fill=None",
    "decode": "color='rgb', *, dtype='uint8', ignore_orientation=False",
    "encode": "format='png', *, quality=90",
    "filter2d": "kernel, *, border='reflect_101', dtype=None",
    "flip": "*, horizontal=None, vertical=None",
    "multiply": "other, *, dtype=None, overflow='saturate', quantization=None",
    "normalize": "mean=None, stddev=None, *, scale=1.0, dtype='float32'",
    "remap": "map, *, interpolation='linear', border='constant', border_value=None",
    "reshape": "*shape",
    "resize": "width=0, height=0, *, filter, shorter_side=0, size=None, fit=None, fill=None",
    "subtract": "other, *, dtype=None, overflow='saturate', quantization=None",
    "transpose": "*perm",
    "warp": (
        "matrix, width=0, height=0, *, inverse=False, interpolation='linear', "
        "border='constant', border_value=None"
    ),
}


def spelt(parameters):
    return str(inspect.Signature([x.replace(annotation=x.empty) for x in parameters]))[1:-1]


@pytest.mark.parametrize("name", RELEASED)
@pytest.mark.parametrize("owner", [pixmill.Graph, pixmill.Client, pixmill.AsyncClient])
def test_only_optional_keywords_are_added(owner, name):
    parameters = list(inspect.signature(getattr(owner, name)).parameters.values())
    if owner is not pixmill.Graph:
        assert spelt(parameters[:2]) == "self, data, /"
    parameters = parameters[1 if owner is pixmill.Graph else 2 :]
    count = len([word for word in RELEASED[name].split(", ") if word != "*"])
    assert spelt(parameters[:count]) == RELEASED[name]
    assert all(x.kind is x.KEYWORD_ONLY and x.default is not x.empty for x in parameters[count:])

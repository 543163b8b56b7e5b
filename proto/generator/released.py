"""Where a released signature departs from the rule. A new operator has no entry here.

The rule: inputs and required fields come first, by position. The other fields follow in their
order, as keywords in Python and as members of MESSAGEOptions in C++. A field that an entry does
not name follows the rule, so a new field of these operators needs no edit here either.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class PythonForm:
    order: str | None = None
    """The first arguments, as in a def. A * starts the keywords, and *NAME takes many values."""
    renamed: dict[str, str] = field(default_factory=dict)
    optional: tuple[str, ...] = ()
    """Fields that default to None."""
    spelled: dict[str, str] = field(default_factory=dict)
    """What follows a field's name and colon, in place of its derived type and default."""
    computed: dict[str, str] = field(default_factory=dict)
    """Expressions for fields and inputs. Those that `order` does not name get no argument."""
    note: str = ""


@dataclass(frozen=True)
class CppForm:
    methods: dict[str, str] = field(default_factory=dict)
    """The parameters of each. A ! takes away the default, and `options` is the struct."""
    options: str | None = None
    """The struct's name."""
    order: str = ""
    """Its first members."""
    renamed: dict[str, str] = field(default_factory=dict)
    optional: tuple[str, ...] = ()
    types: dict[str, str] = field(default_factory=dict)
    """Of required parameters, in place of the derived ones."""
    computed: dict[str, str] = field(default_factory=dict)
    """Expressions over `options`, for fields that get no member."""
    note: str = ""


_CONV2D_NAMES = {"pads": "padding", "strides": "stride", "dilations": "dilation"}
_CONV2D_ORDER = "pads strides dilations groups activation layout algorithm precision"

PYTHON = {
    "concat": PythonForm("*others axis stack quantization"),
    "conv2d": PythonForm(f"weights bias * {_CONV2D_ORDER}", renamed=_CONV2D_NAMES),
    "crop": PythonForm(
        "width height * x y window",
        optional=("x", "y"),
        computed={"center": "x is None and y is None and window is None"},
        note="Without x, y or a window, it cuts from the centre.",
    ),
    "decode": PythonForm("color *", computed={"pass_arrays": "False"}),
    "encode": PythonForm("format *"),
    "filter2d": PythonForm(
        "kernel *",
        computed={"kernel_width": "convert.kernel_width(kernel)"},
        note="The kernel has two axes.",
    ),
    "flip": PythonForm(
        "* horizontal vertical",
        optional=("horizontal", "vertical"),
        computed={"horizontal": "vertical is None if horizontal is None else horizontal"},
        note="With neither argument, horizontally.",
    ),
    "normalize": PythonForm("mean stddev *"),
    "reshape": PythonForm("*shape"),
    "resize": PythonForm("width height * filter shorter_side size"),
    "transpose": PythonForm("*perm"),
    "warp": PythonForm(
        "matrix width height *",
        spelled={"matrix": "Operand"},
        computed={
            "matrix": "convert.inline_matrix(matrix)",
            "matrices": "convert.matrix_inputs(matrix)",
        },
        note="The matrix is 2x3 or 3x3. N of them give N crops, [N,H,W,C].",
    ),
}

CPP = {
    "concat": CppForm(order="axis stack"),
    "conv2d": CppForm(order=_CONV2D_ORDER, renamed=_CONV2D_NAMES),
    "convert": CppForm({"Convert": "dtype quantization"}),
    "convert_color": CppForm(options="YuvOptions"),
    "crop": CppForm(
        {"Crop": "width! height! options", "CropTo": "window! fill"},
        optional=("x", "y"),
        computed={"center": "!options.x && !options.y"},
        note="Without x or y, the window is centred.",
    ),
    "decode": CppForm(computed={"pass_arrays": "false"}),
    "encode": CppForm({"Encode": "format quality"}),
    "flip": CppForm({"Flip": "options!"}),
    "normalize": CppForm({"Normalize": "options!"}),
    "remap": CppForm({"Remap": "map sampling"}),
    "resize": CppForm({"Resize": "filter options!", "ResizeTo": "size! filter options"}),
    "transpose": CppForm({"Transpose": "perm"}),
    "warp": CppForm(
        {"Warp": "matrix! options", "WarpBy": "matrices! options"},
        order="width height",
        types={"matrix": "const Matrix&"},
    ),
}

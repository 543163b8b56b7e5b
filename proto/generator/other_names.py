"""What Pillow, OpenCV, PyTorch, NumPy and others call the contract's enum values.

No such name is taken, since libraries mean different things by one word. The errors of the Python
client, the command and the JSON reader give the advice from here.
"""

import json
import re

from .declaration import Contract, DeclarationError

_WHOSE = "`{0}_ANTIALIAS` for Pillow's and torchvision's, or `{0}` for OpenCV's"

# For each enum, from names in lower case to what follows "use". Our values are in backticks.
_ADVICE = {
    "Resize.Filter": {
        "bilinear triangle": _WHOSE.format("LINEAR"),
        "bicubic catmull_rom catrom": _WHOSE.format("CUBIC"),
        "lanczos lanczos3 antialias": "`LANCZOS_ANTIALIAS`",
        "lanczos4 inter_lanczos4": "`LANCZOS_ANTIALIAS`, which has three lobes and not four",
        "inter_linear inter_linear_exact": "`LINEAR`",
        "inter_cubic": "`CUBIC`",
        "inter_area": "`AREA`",
        "inter_nearest": "`NEAREST_OPENCV`",
        "nearest_exact inter_nearest_exact nearest_neighbor nearest_neighbour nn": "`NEAREST`",
    },
    "Sampling.Interpolation": {
        "bilinear inter_linear": "`LINEAR`",
        "bicubic inter_cubic": "`CUBIC`",
        "lanczos lanczos4 inter_lanczos4": "`CUBIC`, the sharpest here",
        "inter_nearest nearest_exact nearest_neighbor nearest_neighbour nn": "`NEAREST`",
    },
    "Sampling.Border": {
        "border_constant zeros zero fill black": "`CONSTANT`",
        "border_replicate edge nearest border clamp replication": "`REPLICATE`",
        "border_reflect symmetric": "`REFLECT`",
        "border_reflect_101 border_reflect101 border_default reflect101 mirror": "`REFLECT_101`",
        "reflection": "`REFLECT`, or `REFLECT_101` not to repeat the edge",
        "border_wrap wrap circular repeat tile": "`PERIODIC`",
    },
    "Resize.Fit": {
        "letterbox pad": "`CONTAIN`",
        "crop": "`COVER`",
        "thumbnail scale_down": "`INSIDE`, with no_enlarge",
        "fill force squash": "`STRETCH`",
    },
    "Arithmetic.Overflow": {"clip clamp saturating": "`SATURATE`", "modulo wrapping": "`WRAP`"},
    "Compare.Relation": {
        "== = eq cmp_eq": "`EQUAL`",
        "!= ne cmp_ne": "`NOT_EQUAL`",
        "< lt cmp_lt": "`LESS`",
        "<= le cmp_le": "`LESS_EQUAL`",
        "> gt cmp_gt": "`GREATER`",
        ">= ge cmp_ge": "`GREATER_EQUAL`",
    },
    "Conv2d.Layout": {"channels_first chw": "`NCHW`", "channels_last hwc": "`NHWC`"},
    "Conv2d.Precision": {"highest fp32 ieee": "`FULL`", "high tf32": "`REDUCED`"},
    "Step.Layout": {"channels_first nchw planar": "`CHW`", "channels_last nhwc": "`HWC`"},
    "ConvertColor.Color": {
        "l grey grayscale greyscale imread_grayscale": "`GRAY`",
        "rgb_alpha": "`RGBA`",
        "imread_color": "`BGR`",
        "yuv420p iyuv yu12": "`I420`",
        "yuv420sp": "`NV12`",
        "ycrcb ycc": "`YCBCR`, which has Cb before Cr",
        "cielab": "`LAB`",
    },
    "ConvertColor.YuvMatrix": {
        "601 bt_601 rec601 smpte170m bt470bg": "`BT601`",
        "709 bt_709 rec709": "`BT709`",
    },
    "Encode.Format": {"jpg jpe jfif": "`JPEG`"},
    "Encode.Subsampling": {
        "4:2:0 420 2": "`YUV420`",
        "4:2:2 422 1": "`YUV422`",
        "4:4:4 444 0 none off": "`YUV444`",
    },
    "Tensor.DataType": {
        "cv_8u": "`UINT8`",
        "cv_8s": "`INT8`",
        "cv_16u": "`UINT16`",
        "cv_16s short": "`INT16`",
        "cv_32s": "`INT32`",
        "long": "`INT64`",
        "cv_16f fp16 f16 half": "`FLOAT16`",
        "cv_32f fp32 f32 float": "`FLOAT32`",
        "cv_64f fp64 f64 double": "`FLOAT64`",
        "bf16": "`BFLOAT16`",
    },
    "Morphology.Shape": {
        "morph_rect rect square": "`RECTANGLE`",
        "morph_ellipse disk circle": "`ELLIPSE`",
        "morph_cross": "`CROSS`",
    },
    "Threshold.Method": {
        "thresh_otsu": "`OTSU`",
        "adaptive_thresh_mean_c mean": "`ADAPTIVE_MEAN`",
        "adaptive_thresh_gaussian_c gaussian": "`ADAPTIVE_GAUSSIAN`",
    },
    "Threshold.Mode": {
        "thresh_binary": "`BINARY`",
        "thresh_binary_inv binary_inv": "`BINARY_INVERTED`",
        "thresh_trunc trunc": "`TRUNCATE`",
        "thresh_tozero tozero": "`TO_ZERO`",
        "thresh_tozero_inv tozero_inv": "`TO_ZERO_INVERTED`",
    },
    "Position.Gravity": {
        "northwest north_west": "`TOP_LEFT`",
        "north": "`TOP`",
        "northeast north_east": "`TOP_RIGHT`",
        "west": "`LEFT`",
        "centre middle": "`CENTER`",
        "east": "`RIGHT`",
        "southwest south_west": "`BOTTOM_LEFT`",
        "south": "`BOTTOM`",
        "southeast south_east": "`BOTTOM_RIGHT`",
    },
}


def table(contract: Contract) -> dict[str, dict[str, str]]:
    """For each enum, the advice for each name."""
    for enum, entries in _ADVICE.items():
        advised = set(re.findall(r"`(\w+)`", " ".join(entries.values())))
        if unknown := advised - set(contract.value_names(enum)):
            raise DeclarationError(f"{enum} has no {min(unknown)}, which other_names.py advises")
    return {
        enum: {name: advice for names, advice in entries.items() for name in names.split()}
        for enum, entries in _ADVICE.items()
    }


def files(contract: Contract) -> dict[str, str]:
    rows = "".join(
        f"      {{{', '.join(map(json.dumps, (f'pixmill.v1.{enum}', name, advice)))}}},\n"
        for enum, entries in table(contract).items()
        for name, advice in entries.items()
    )
    source = f"""// Generated from proto/generator/other_names.py.
#include "common/other_names.h"

namespace pixmill {{

std::span<const OtherName> OtherNames() {{
  static constexpr OtherName kNames[] = {{
{rows}  }};
  return kNames;
}}

}}  // namespace pixmill
"""
    return {"other_names_table.cc": source}

"""Writes a work as a pipeline file, which docs/pipelines.md describes."""

import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._bfloat16 import is_bfloat16
from ._contract import Message, RunRequest, Step, message_class, message_to_dict
from ._description import TensorInfo
from ._errors import BadRequest
from ._graph import Data, Graph
from ._holdings import Handle
from ._request import Work, add_json_steps
from ._steps import Steps, input_names
from ._tensors import as_array, describe, is_file

_LARGEST_FILE_BYTES = 1 << 20
_LONGEST_NAME_BYTES = 128
# By operator, the inputs that a decoded photo cannot be.
_TAKES_NUMBERS = {
    "conv2d": slice(None),
    **dict.fromkeys(["crop", "crop_resize", "look_up", "remap", "resize", "warp"], slice(1, None)),
}


def save_pipeline(
    work: Work,
    path: str | os.PathLike[str],
    *,
    inputs: Mapping[str, "Data | TensorInfo"] | None = None,
    description: str = "",
) -> None:
    """Writes a graph, a dict of graphs or a list of steps as a file for `pixmilld --pipelines`.

    path: NAME.json. The graph's constants go beside it, as NAME.*.npy.
    inputs: by name, a typical array for each input that is not an image. The pipeline then takes
        any array of that type and number of axes. A TensorInfo gives the sizes that are fixed.
        The other inputs take an image file, or a decoded array.
    description: what `pixmill info` shows.
    """
    path = Path(path)
    if not re.fullmatch(r"[\w-][\w.-]*\.json", path.name, re.ASCII | re.IGNORECASE):
        raise ValueError(
            f"the daemon would not load {path.name!r}: a pipeline's file is NAME.json, where NAME"
            " has letters, digits, - _ and ."
        )
    given = dict(inputs or {})
    if isinstance(work, Graph | Mapping):
        graphs = {"output": work} if isinstance(work, Graph) else work
        steps, outputs, examples, constants = _from_graphs(graphs, given)
    elif isinstance(work, Sequence) and not isinstance(work, str) and work:
        steps, examples = _from_list(work, given)
        outputs, constants = {steps[-1].name or "output": steps[-1].name}, {}
    else:
        raise ValueError("only a graph, a dict of graphs or a list of steps can be saved")
    if unknown := set(given) - set(examples):
        raise ValueError(f"inputs: {sorted(unknown)} is not among the work's, {list(examples)}")
    _check_images(steps, [name for name, data in examples.items() if is_file(data)])
    if wrong := [
        x for x in (*examples, *outputs) if not 0 < len(x.encode()) <= _LONGEST_NAME_BYTES
    ]:
        raise ValueError(f"the name {wrong[0]!r} must have 1 to {_LONGEST_NAME_BYTES} bytes")

    files = {name: f"{path.stem}.{name}.npy" for name in constants}
    listed = _name_outputs(steps, outputs, {*examples, *constants})
    text = _text_of(
        format_version=1,
        description=description,
        inputs=[_input(name, given.get(name, data)) for name, data in examples.items()],
        constants=[
            {"name": name, "file": files[name], **_type_of(data, "quantization")}
            for name, data in constants.items()
        ],
        steps=list(map(message_to_dict, steps)),
        outputs=listed,
    ).encode()
    if len(text) > _LARGEST_FILE_BYTES:
        raise ValueError(
            f"the steps take {len(text)} bytes, but a pipeline's file has at most 1 MiB"
        )
    contents = {files[name]: _npy_of(data) for name, data in constants.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    # A daemon that reloads meanwhile sees only whole files, and the constants first.
    for name, content in {**contents, path.name: text}.items():
        hidden = path.with_name(f".{name}.{os.getpid()}")
        hidden.write_bytes(content)
        hidden.replace(path.with_name(name))


def _example(declared: "Data | TensorInfo") -> Data:
    """What Steps needs to know of an input."""
    if not isinstance(declared, TensorInfo):
        return declared
    return b"" if declared.image_file else Handle("", declared.shape, np.dtype(declared.dtype))


def _from_graphs(
    graphs: Mapping[str, Graph], given: Mapping[str, "Data | TensorInfo"]
) -> tuple[list[Message], dict[str, str], dict[str, Data], dict[str, Data]]:
    """The steps, the step of each output, the inputs and the constants."""
    if not graphs or not all(isinstance(graph, Graph) for graph in graphs.values()):
        raise ValueError("a dict of outputs holds graphs; steps in JSON form go in a list")
    examples = {name: _example(given.get(name, b"")) for name in input_names(graphs)}
    if not examples:
        raise ValueError("a pipeline's graph needs an Input")
    steps = Steps(graphs, examples)
    for step in steps.messages:
        # The graph itself takes any array there.
        if step.name in steps.added_decodes and step.inputs[0] in examples:
            step.decode.pass_arrays = True
    read = {name for step in steps.messages for name in step.inputs} - set(examples)
    constants = {name: data for name, data in steps.inputs.items() if name in read}
    if any(isinstance(data, Handle) for data in constants.values()):
        raise ValueError("a handle cannot be saved; give the graph its array, from download()")
    return steps.messages, steps.outputs, examples, constants


def _from_list(
    work: Sequence[Mapping[str, Any]], given: Mapping[str, "Data | TensorInfo"]
) -> tuple[list[Message], dict[str, Data]]:
    """The steps, with a decode for each image that has none, and the inputs."""
    request = RunRequest()
    try:
        add_json_steps(work, request)
    except BadRequest as error:
        raise ValueError(str(error)) from None
    steps = list(request.steps)
    made = {step.name for step in steps}
    names = list({x: None for step in steps for x in step.inputs if x not in made})
    if not steps[0].inputs:
        names = names or list(given)[:1] or [_unused("image", made)]
        steps[0].inputs.append(names[0])
    examples = {name: _example(given.get(name, b"")) for name in names}
    for name, data in examples.items():
        readers = [step for step in steps if name in step.inputs]
        if is_file(data) and not any(step.HasField("decode") for step in readers):
            decoded = _unused(f"{name}_pixels", {*names, *(step.name for step in steps)})
            for step in readers:
                step.inputs[:] = [decoded if x == name else x for x in step.inputs]
            steps.insert(0, Step(name=decoded, inputs=[name], decode={"pass_arrays": True}))
    return steps, examples


def _check_images(steps: Sequence[Message], images: Sequence[str]) -> None:
    decoded = {x.name: x.inputs[0] for x in steps if x.decode.pass_arrays and x.inputs}
    for step in steps:
        op = step.WhichOneof("op")
        for name in step.inputs[_TAKES_NUMBERS.get(op, slice(0))]:
            if decoded.get(name) in images:
                raise ValueError(
                    f"{op} does not take an image as {decoded[name]!r}; pass a typical array for it"
                    f" in inputs={{{decoded[name]!r}: ...}}"
                )


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _name_outputs(
    steps: Sequence[Message], outputs: Mapping[str, str], sources: set[str]
) -> list[dict[str, str]]:
    """Gives each output's step the output's name, unless an input has it or the step has one."""
    taken = {*sources, *outputs, *(step.name for step in steps)}
    names = {x.name: _unused(x.name or "last", taken) for x in steps if x.name in outputs}
    names |= {
        step: label for label, step in reversed(list(outputs.items())) if label not in sources
    }
    if "" in outputs.values():
        steps[-1].name = names.pop("", _unused("last", taken))
    for step in steps:
        step.name = names.get(step.name, step.name)
        step.inputs[:] = [x if x in sources else names.get(x, x) for x in step.inputs]
    listed = []
    for label, old in outputs.items():
        step = names.get(old, old) or steps[-1].name
        listed.append({"name": label} if step == label else {"name": label, "step": step})
    return listed


def _type_of(data: Data, *fields: str) -> dict[str, Any]:
    tensor = message_class("Tensor")()
    describe(data, as_array(data), tensor)
    return {key: value for key, value in message_to_dict(tensor).items() if key in fields}


def _input(name: str, declared: "Data | TensorInfo") -> dict[str, Any]:
    if is_file(example := _example(declared)):
        return {"name": name, "image_file": True}
    if isinstance(example, Handle):
        if example.shape is None or example.dtype is None:
            raise ValueError(f"inputs: a borrowed handle says nothing of {name!r}")
        dtype = _type_of(np.empty(0, example.dtype), "dtype")
        return {"name": name, **dtype, "shape": list(example.shape)}
    array = as_array(example)
    entry = {"name": name, **_type_of(example, "dtype", "quantization")}
    entry |= {"shape": [-1] * array.ndim, "example_shape": list(array.shape)}
    if array.dtype == np.int32 and array.ndim == 1 and array.size <= 4:  # It may give sizes.
        entry |= {"shape": list(array.shape), "example_values": array.tolist()}
    return entry


def _npy_of(data: Data) -> bytes:
    array, content = as_array(data), io.BytesIO()
    if is_bfloat16(array.dtype):
        array = array.view("V2")
    np.save(content, array.copy(order="C"), allow_pickle=False)
    return content.getvalue()


def _text_of(**fields: Any) -> str:
    """With a line for each entry of a list."""
    parts = []
    for key, value in fields.items():
        if isinstance(value, list) and value:
            entries = ",\n".join(f"    {json.dumps(entry)}" for entry in value)
            parts.append(f'  "{key}": [\n{entries}\n  ]')
        elif value:
            parts.append(f'  "{key}": {json.dumps(value)}')
    return "{\n" + ",\n".join(parts) + "\n}\n"

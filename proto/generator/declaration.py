"""Reads the operators from the contract's descriptors and comments.

An operator is a field of Step's oneof. Its text is that field's comment and then its message's.
The first sentence is its summary. In either comment, these lines may follow the text:

    @input NAME [optional|repeated] [TYPE]: TEXT
        One input after the first. Only the last may be optional or repeated.
        Python converts an array to TYPE. With RGBA in its place, Python and the command
        decode an image file with its alpha.
    @image [NAME...]
        Its first input is an image, and so are the named ones. The step then takes a `layout`.
    @in_place
        Each pixel of each input stays where it is. Any other operator gives Operator::motion,
        or placements through it are refused.
    @example ARGUMENTS
        What follows the operator's name on a command line. Each operator has one.

A field's comment may end with these:

    @required
        The builders take it by position, after the inputs.
    @positional
        Python takes it by position too, after the required fields.
    @default VALUE
        What the daemon takes when it is unset. The builders' signatures show it.
    @length N
        The builders and the command repeat a shorter list up to this length.
    @only VALUE...
        The values of an enum that the operator takes. The help and the reference list no others.
"""

import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from google.protobuf import descriptor_pb2  # type: ignore[import-untyped, unused-ignore]

Kind = Literal["int32", "int64", "float", "double", "bool", "enum", "quantization", "group"]

_Proto = descriptor_pb2.FieldDescriptorProto
_PACKAGE = ".pixmill.v1."
_NUMBERS: dict[int, Kind] = {
    _Proto.TYPE_INT32: "int32",
    _Proto.TYPE_INT64: "int64",
    _Proto.TYPE_FLOAT: "float",
    _Proto.TYPE_DOUBLE: "double",
}
_OTHERS: dict[int, Kind] = {
    _Proto.TYPE_BOOL: "bool",
    _Proto.TYPE_ENUM: "enum",
    _Proto.TYPE_MESSAGE: "group",
}
_SPECIAL_MESSAGES: dict[str, Kind] = {"Quantization": "quantization"}
_INPUT = re.compile(r"([a-z_]+)(?: (optional|repeated))?(?: ([A-Z0-9]+))?: (.+)")
# The generated methods use these themselves.
_TAKEN_NAMES = (
    "self", "data", "first", "convert", "op", "operands", "options", "probability", "step"
)  # fmt: skip
DATA_TYPE = "Tensor.DataType"


class DeclarationError(ValueError):
    """ops.proto says something that the generator cannot follow."""


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    text: str
    type_name: str
    """Of an enum or a message, within the package."""
    repeated: bool
    optional: bool
    required: bool
    positional: bool
    default: str | None
    length: int | None
    choices: dict[str, str]
    """An enum's values and their comments, without the one that means unset."""
    accepted: tuple[str, ...]
    """The choices that this field takes."""
    members: tuple["Field", ...]
    """A message's fields."""

    @property
    def description(self) -> str:
        note = "Required." if self.required else self.default and f"{self.default} by default."
        return " ".join(filter(None, [self.text, note]))


@dataclass(frozen=True)
class Input:
    name: str
    optional: bool
    repeated: bool
    dtype: str | None
    keeps_alpha: bool
    text: str

    @property
    def description(self) -> str:
        if self.keeps_alpha:
            return f"{self.text} Python and the command decode a file as RGBA."
        return f"{self.dtype} {self.text}" if self.dtype else self.text


@dataclass(frozen=True)
class Operator:
    name: str
    number: int
    message: str
    text: str
    inputs: tuple[Input, ...]
    """After the first, which every operator has."""
    fields: tuple[Field, ...]
    images: tuple[int, ...]
    """The inputs that a layout applies to, counted from 0."""
    in_place: bool
    example: str
    message_text: str
    """The end of `text`, which the operators of one message share."""

    @property
    def summary(self) -> str:
        return re.split(r"\.(?: |$)", self.text)[0]

    @property
    def details(self) -> str:
        """The text after the summary."""
        return self.text[len(self.summary) + 1 :].strip()

    @property
    def least_inputs(self) -> int:
        return 1 + sum(not (x.optional or x.repeated) for x in self.inputs)

    @property
    def most_inputs(self) -> int | None:
        return None if any(x.repeated for x in self.inputs) else 1 + len(self.inputs)


def camel_case(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))


def flattened(fields: tuple[Field, ...], path: str = "") -> Iterator[tuple[str, Field]]:
    """With a group's members in its place, each with a path such as "sampling.border"."""
    for field in fields:
        if field.kind == "group":
            yield from flattened(field.members, f"{path}{field.name}.")
        else:
            yield path + field.name, field


class _Comment:
    def __init__(self, place: str, raw: str, known_tags: tuple[str, ...] = ()) -> None:
        self.place = place
        text, *tags = (" ".join(part.split()) for part in re.split(r"^ ?@", raw, flags=re.M))
        self.text = text
        self._tags = [tag.partition(" ")[::2] for tag in tags]
        for name, _ in self._tags:
            if name not in known_tags:
                raise DeclarationError(f"{place}: @{name} is not one of {known_tags}")

    def all(self, tag: str) -> list[str]:
        return [value for name, value in self._tags if name == tag]

    def first(self, tag: str) -> str | None:
        return next(iter(self.all(tag)), None)


class Contract:
    """Of a FileDescriptorSet that was compiled with --include_source_info."""

    def __init__(self, descriptors: bytes) -> None:
        self._types: dict[str, Any] = {}
        self._comments: dict[str, str] = {}
        for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
            comments = {
                tuple(x.path): x.leading_comments + x.trailing_comments
                for x in file.source_code_info.location
            }
            if not comments:
                raise DeclarationError(f"{file.name} was compiled without --include_source_info")
            self._index(file, "", (), comments)
        steps = (x for x in self._types["Step"].field if x.HasField("oneof_index"))
        self.operators = [self._operator(x) for x in steps if not x.proto3_optional]
        (layout,) = (x for x in self._types["Step"].field if x.name == "layout")
        self.layout = self._field("Step", layout)

    def inputs_with_alpha(self) -> list[tuple[Operator, int]]:
        """Each with its index among all of the operator's inputs."""
        ops = self.operators
        return [(op, i) for op in ops for i, x in enumerate(op.inputs, 1) if x.keeps_alpha]

    def comment(self, name: str) -> str:
        """Of a message, field or value, with its line breaks."""
        return self._comments[name]

    def field_names(self, message: str) -> list[str]:
        return [x.name for x in self._types[message].field]

    def value_names(self, enum: str) -> list[str]:
        return [x.name for x in self._types[enum].value] if enum in self._types else []

    def fields(self, message: str) -> tuple[Field, ...]:
        return tuple(self._field(message, x) for x in self._types[message].field)

    def _index(
        self, parent: Any, prefix: str, path: tuple[int, ...], comments: dict[tuple[int, ...], str]
    ) -> None:
        for field, children in parent.ListFields():
            if field.name in ("message_type", "nested_type", "enum_type", "field", "value"):
                for index, child in enumerate(children):
                    name, place = prefix + child.name, (*path, field.number, index)
                    self._types[name], self._comments[name] = child, comments.get(place, "")
                    self._index(child, f"{name}.", place, comments)

    def _operator(self, proto: Any) -> Operator:
        message = proto.type_name.removeprefix(_PACKAGE)
        own, shared = (
            _Comment(name, self._comments[name], ("input", "image", "in_place", "example"))
            for name in (f"Step.{proto.name}", message)
        )
        inputs = tuple(_input(x.place, line) for x in (shared, own) for line in x.all("input"))
        if any(x.optional or x.repeated for x in inputs[:-1]):
            raise DeclarationError(f"{message}: only the last @input may be optional or repeated")
        text = f"{own.text} {shared.text}".strip()
        example = own.first("example") or shared.first("example")
        if not text or not example:
            raise DeclarationError(f"{message}: an operator needs a comment with an @example")
        fields = self.fields(message)
        names = [x.name for x in inputs] + [x.name for _, x in flattened(fields)]
        if twice := {name for name in names if names.count(name) > 1}:
            raise DeclarationError(f"{message}: two inputs or fields are named {min(twice)}")
        if taken := [name for name in names if keyword.iskeyword(name) or name in _TAKEN_NAMES]:
            raise DeclarationError(f"{message}: {taken[0]} cannot be an argument's name")
        positions = {x.name: position for position, x in enumerate(inputs, 1)}
        tags = own.all("image") + shared.all("image")
        named = " ".join(tags).split()
        if unknown := set(named) - set(positions):
            raise DeclarationError(f"{message}: @image {min(unknown)} is not an @input")
        if tags and "layout" in names:
            raise DeclarationError(f"{message}: with @image, layout cannot be an argument's name")
        images = (0, *(positions[name] for name in named)) if tags else ()
        in_place = bool(own.all("in_place") + shared.all("in_place"))
        return Operator(
            name=proto.name,
            number=proto.number,
            message=message,
            text=text,
            inputs=inputs,
            fields=fields,
            images=images,
            in_place=in_place,
            example=example,
            message_text=shared.text,
        )

    def _field(self, message: str, proto: Any) -> Field:
        place, type_name = f"{message}.{proto.name}", proto.type_name.removeprefix(_PACKAGE)
        tags = ("required", "positional", "default", "length", "only")
        comment = _Comment(place, self._comments[place], tags)
        repeated = proto.label == _Proto.LABEL_REPEATED
        kind = _SPECIAL_MESSAGES.get(type_name) or (_NUMBERS | _OTHERS).get(proto.type)
        if kind is None or (repeated and proto.type not in _NUMBERS):
            raise DeclarationError(f"{place}: the builders have no argument of this type")
        values = self._types[type_name].value if kind == "enum" else ()
        choices = {
            x.name: " ".join(self._comments[f"{type_name}.{x.name}"].split())
            for x in values
            if x.number
        }
        default, length = comment.first("default"), comment.first("length")
        if default is not None and default not in choices:
            whole = kind in ("int32", "int64")
            pattern = r"-?\d+" if whole else r"-?\d+(\.\d+)?"
            if kind not in _NUMBERS.values() or not re.fullmatch(pattern, default):
                raise DeclarationError(f"{place}: @default {default} is no value of this field")
        if length is not None and not (length.isdigit() and repeated):
            raise DeclarationError(f"{place}: @length takes a count, and is for a repeated field")
        accepted = tuple((comment.first("only") or "").split() or choices)
        if unknown := [x for x in accepted if x not in choices]:
            raise DeclarationError(f"{place}: @only {unknown[0]} is no value of this field")
        return Field(
            name=proto.name,
            kind=kind,
            text=comment.text,
            type_name=type_name,
            repeated=repeated,
            optional=proto.proto3_optional,
            required=bool(comment.all("required")),
            positional=bool(comment.all("positional")),
            default=default,
            length=int(length) if length else None,
            choices=choices,
            accepted=accepted,
            members=self.fields(type_name) if kind in ("group", "quantization") else (),
        )


def _input(place: str, line: str) -> Input:
    if not (match := _INPUT.fullmatch(line)):
        raise DeclarationError(f"{place}: expected @input NAME [optional|repeated] [TYPE]: TEXT")
    name, count, dtype, text = match.groups()
    dtype, keeps_alpha = (None, True) if dtype == "RGBA" else (dtype, False)
    return Input(name, count == "optional", count == "repeated", dtype, keeps_alpha, text)

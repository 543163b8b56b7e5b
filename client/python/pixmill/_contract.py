"""The contract's messages. They stay inside the package: its users see arrays and dataclasses."""

from typing import Any, TypeAlias

from google.protobuf import (  # type: ignore[import-untyped, unused-ignore]
    descriptor_pb2,
    descriptor_pool,
    json_format,
    message_factory,
)

from ._descriptors import read_descriptors

Message: TypeAlias = Any
ParseError: type[Exception] = json_format.ParseError
parse_dict = json_format.ParseDict

# A pool of its own, so that a program may also load modules generated from the same files.
_POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(read_descriptors()).file:
    _POOL.AddSerializedFile(_file.SerializeToString())

_class_of = (
    message_factory.GetMessageClass
    if hasattr(message_factory, "GetMessageClass")
    else message_factory.MessageFactory(_POOL).GetPrototype  # Before protobuf 4.22.
)


def message_class(name: str) -> Any:
    return _class_of(_POOL.FindMessageTypeByName(f"pixmill.v1.{name}"))


def message_to_dict(message: Message) -> dict[str, Any]:
    return dict(json_format.MessageToDict(message, preserving_proto_field_name=True))


def enum_values(name: str) -> dict[str, int]:
    """By lower-case name, without the value that means unspecified."""
    values = _POOL.FindEnumTypeByName(f"pixmill.v1.{name}").values
    return {value.name.lower(): value.number for value in values if value.number}


BatchRequest = message_class("BatchRequest")
DescribeRequest = message_class("DescribeRequest")
DownloadRequest = message_class("DownloadRequest")
ErrorMessage = message_class("Error")
ProbeRequest = message_class("ProbeRequest")
RegisterRegionRequest = message_class("RegisterRegionRequest")
ReleaseRequest = message_class("ReleaseRequest")
ReserveRegionRequest = message_class("ReserveRegionRequest")
RunRequest = message_class("RunRequest")
Step = message_class("Step")
UnregisterRegionRequest = message_class("UnregisterRegionRequest")
UploadRequest = message_class("UploadRequest")

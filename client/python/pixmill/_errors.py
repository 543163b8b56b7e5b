"""An exception for each reason that a request fails."""

import re

import grpc

from ._contract import ErrorMessage, Message, enum_values


class Error(Exception):
    """Any failure of a request."""

    code = "UNKNOWN"
    """The name of the gRPC status."""
    step: int | None = None
    """The step at fault, counted from 0. The decodes that the client adds count too."""
    retry_after: float | None = None
    """Seconds after which a full daemon asked to be tried again."""
    request_id: str | None = None
    """What to look for in the daemon's log. None if no daemon answered, and for an item."""
    _unnamed = ""  # The daemon's message, if a file's name was put before it.

    def __str__(self) -> str:
        return super().__str__() + (f" (request {self.request_id})" if self.request_id else "")


class BadRequest(Error, ValueError):
    """The request can never succeed."""

    code = "INVALID_ARGUMENT"


class BadImage(BadRequest):
    """An image file is damaged, or in a format that the daemon does not read."""


class UnreadableFile(BadImage):
    """An item of a batch names a file that cannot be read. Its `__cause__` is the OSError."""


class OverLimit(BadRequest):
    """The request passes one of the daemon's limits; the message names it."""


class NotFound(Error, LookupError):
    """The request names something that the daemon does not have."""

    code = "NOT_FOUND"


class UnknownHandle(NotFound):
    """The tensor was released, went unused for too long, or ended with its daemon."""


class UnknownRegion(NotFound):
    """The shared memory was released, went unused for too long, or its daemon ended."""


class UnknownPipeline(NotFound):
    """The daemon has no pipeline of that name."""


class FailedPrecondition(Error):
    """Shared memory is not allowed or has shrunk, or CUDA cannot be used."""

    code = "FAILED_PRECONDITION"


class Unauthenticated(Error):
    """The token is missing or wrong."""

    code = "UNAUTHENTICATED"


class Busy(Error):
    """The daemon is full."""

    code = "RESOURCE_EXHAUSTED"


class Unavailable(Error, ConnectionError):
    """No daemon answers, or none has a working device."""

    code = "UNAVAILABLE"


class DeadlineExceeded(Error, TimeoutError):
    """No answer came within the timeout."""

    code = "DEADLINE_EXCEEDED"


class InternalError(Error):
    """This request made a device fail. Do not send it again."""

    code = "INTERNAL"


_REASONS = enum_values("Error.Reason")
_BY_REASON = {
    _REASONS["bad_image"]: BadImage,
    _REASONS["over_limit"]: OverLimit,
    _REASONS["unknown_handle"]: UnknownHandle,
    _REASONS["unknown_region"]: UnknownRegion,
    _REASONS["unknown_pipeline"]: UnknownPipeline,
}
_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}
# What gRPC makes of a connection that breaks, or a stream that a proxy resets.
_BROKEN = {"UNAVAILABLE", "CANCELLED", "INTERNAL", "UNKNOWN"}
_SHUT_OUT = re.compile(r"failed to connect.*ipv[46]:.*(Socket closed|reset by peer)")
# Its account of a failed connection ends with the only part that helps.
_PREAMBLE = re.compile(
    r"^.*(last error|UNKNOWN|(ipv[46]|unix):\S+( error)?|remote host|connect(\(\))?( failed)?): "
)


def no_answer_in_time(address: str) -> DeadlineExceeded:
    return DeadlineExceeded(f"no answer from {address} within the timeout")


def error_of_message(message: Message) -> Error:
    code = _CODE_NAMES.get(message.code, "UNKNOWN")
    kind = _BY_CODE.get(code, Error)
    if code != Busy.code or not message.retry_after_ms:
        kind = _BY_REASON.get(message.reason, kind)
    error = kind(message.message)
    error.code = code
    if message.HasField("step"):
        error.step = message.step
    if message.retry_after_ms > 0:
        error.retry_after = message.retry_after_ms / 1000
    return error


def _message_of(call: grpc.RpcError) -> Message | None:
    trailer = dict(call.trailing_metadata() or ()).get("pixmill-error-bin")
    return None if trailer is None else ErrorMessage.FromString(trailer)


def needed_bytes(call: grpc.RpcError) -> list[int]:
    """For each output, if the call was a batch whose spans were too small."""
    return [] if (message := _message_of(call)) is None else list(message.needed_bytes)


def error_of_call(call: grpc.RpcError, address: str, request_id: str) -> Error:
    error = _error_of_call(call, address)
    if not isinstance(error, Unavailable) or _message_of(call) is not None:
        error.request_id = request_id
    return error


def _error_of_call(call: grpc.RpcError, address: str) -> Error:
    if (message := _message_of(call)) is not None:
        return error_of_message(message)
    code, details = call.code().name, call.details() or ""
    error: Error
    if code in _BROKEN:
        hint = "; if it has TLS, pass tls=True" if _SHUT_OUT.search(details) else ""
        return Unavailable(f"no daemon answers at {address} ({_PREAMBLE.sub('', details)}){hint}")
    if code == DeadlineExceeded.code:
        return no_answer_in_time(address)
    if code == Busy.code and "larger than max" in details:
        error = OverLimit(f"the request is over max-request-bytes; upload() its inputs ({details})")
    else:
        error = _BY_CODE.get(code, Error)(details)
        if code == Busy.code:  # gRPC's own buffers or threads ran out, which passes.
            error.retry_after = 0.1
    error.code = code
    return error

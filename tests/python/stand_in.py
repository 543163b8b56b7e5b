"""A stand-in for the daemon that fails on cue, and echoes each request's input otherwise."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from pixmill._contract import ErrorMessage, RunRequest, message_class

RunResponse = message_class("RunResponse")
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"  # grpc.health.v1.HealthCheckResponse


def failure(code, **fields):
    return ErrorMessage(code=grpc.StatusCode[code].value[0], message="on cue", **fields)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class StandIn:
    """Each request meets the next of `cues`: an Error, a bare status, "hang" or None.

    A stream answers nothing until `read_ahead` requests have arrived on it.
    """

    def __init__(self, *cues, healthy=True, read_ahead=1):
        self.cues, self.healthy, self._read_ahead = list(cues), healthy, read_ahead
        self.arrivals, self.requests, self.unary_calls, self.hang_ups = [], [], 0, 0
        methods = {
            "Run": grpc.unary_unary_rpc_method_handler(self._run),
            "RunStream": grpc.stream_stream_rpc_method_handler(self._run_stream),
        }
        watch = {"Watch": grpc.unary_stream_rpc_method_handler(self._watch)}
        handlers = [
            grpc.method_handlers_generic_handler("pixmill.v1.Pixmill", methods),
            grpc.method_handlers_generic_handler("grpc.health.v1.Health", watch),
        ]
        options = [("grpc.max_receive_message_length", -1)]
        self._server = grpc.server(ThreadPoolExecutor(16), handlers, options=options)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def _arrive(self, serialized):
        request = RunRequest.FromString(serialized)
        self.arrivals.append(time.monotonic())
        self.requests.append(request)
        return request, self.cues.pop(0) if self.cues else None

    def _answer(self, request, cue, context):
        if isinstance(cue, grpc.StatusCode):
            context.abort(cue, "on cue")
        if isinstance(cue, ErrorMessage):
            return RunResponse(error=cue)
        if cue == "hang":
            _wait_for_the_end(context)
            self.hang_ups += 1
        return RunResponse(outputs=request.inputs.values())

    def _run(self, request, context):
        self.unary_calls += 1
        response = self._answer(*self._arrive(request), context)
        if response.HasField("error"):
            code = next(code for code in grpc.StatusCode if code.value[0] == response.error.code)
            context.set_trailing_metadata(
                [("pixmill-error-bin", response.error.SerializeToString())]
            )
            context.abort(code, response.error.message)
        return response.SerializeToString()

    def _run_stream(self, requests, context):
        arrivals = map(self._arrive, requests)
        first = list(itertools.islice(arrivals, self._read_ahead))
        for request, cue in itertools.chain(first, arrivals):
            yield self._answer(request, cue, context).SerializeToString()

    def _watch(self, _, context):
        yield SERVING if self.healthy else NOT_SERVING
        _wait_for_the_end(context)


def _wait_for_the_end(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()

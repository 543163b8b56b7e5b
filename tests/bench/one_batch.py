"""Times single requests that the daemon joins in one batch."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from daemon import CALL_TIMEOUT_SECONDS, Array, Daemon, Message
from workload import median_of

# Long enough for every request to arrive. A full batch does not wait it out.
BATCH_DELAY_MICROS = 1_000_000


def one_batch_flags(requests: int) -> tuple[str, str]:
    return f"--batch-delay-us={BATCH_DELAY_MICROS}", f"--max-batch-size={requests}"


@contextmanager
def _run_together(daemon: Daemon, requests: Sequence[Message]) -> Iterator[list[Message]]:
    calls = [daemon.run.future(request, timeout=CALL_TIMEOUT_SECONDS) for request in requests]
    responses = [call.result() for call in calls]
    yield responses
    daemon.release(response.outputs[0].handle for response in responses)


def _batch_stats(responses: Sequence[Message]) -> Message:
    sizes = Counter(response.stats.batch_size for response in responses)
    if set(sizes) != {len(responses)}:
        raise RuntimeError(f"not one batch; requests by stats.batch_size: {dict(sizes)}")
    return responses[0].stats


def time_as_one_batch(
    daemon: Daemon, requests: Sequence[Message], check: Callable[[int, Array], None]
) -> tuple[float, Message]:
    """The batch's kernel time and statistics. Each request keeps its output."""
    with _run_together(daemon, requests):
        pass  # The compile may split this first batch.
    with _run_together(daemon, requests) as responses:
        stats = _batch_stats(responses)
        for index, response in enumerate(responses):
            check(index, daemon.download(response.outputs[0].handle))

    def kernel_micros() -> float:
        with _run_together(daemon, requests) as responses:
            return float(_batch_stats(responses).kernel_micros)

    return median_of(kernel_micros), stats

"""How many of map()'s sources may be taken and not yet yielded."""

_MAX_BYTES = 128 << 20
# Nothing is known of the results' size until the first has come.
_FIRST_SIZE = 4


class Window:
    """Doubles with each round of results until the daemon is full, then grows by one a round."""

    def __init__(self, largest: int) -> None:
        self._largest = largest
        self._size: float = min(largest, _FIRST_SIZE)
        self._was_refused = False
        self._result_bytes = 0

    def is_full(self, requests: int, request_bytes: int) -> bool:
        expected_bytes = request_bytes + requests * self._result_bytes
        return requests + 1 > self._size or expected_bytes >= _MAX_BYTES

    def note_result(self, size: int) -> None:
        # A large one is forgotten slowly, since sizes may alternate.
        self._result_bytes = max(size, self._result_bytes * 15 // 16)
        growth = 1 / self._size if self._was_refused else 1
        self._size = min(self._largest, self._size + growth)

    def note_refusal(self, requests: int) -> None:
        self._was_refused = True
        self._size = max(1, min(self._size, requests / 2))

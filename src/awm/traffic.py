"""Lets background work step aside for callers. Threads share one interpreter, and a recall gives it up often."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# However busy the callers are, background work gets a turn this often.
MAX_PAUSE_SECONDS = 0.05


class Traffic:
    def __init__(self) -> None:
        self._callers = 0
        self._changed = threading.Condition()

    @contextmanager
    def call(self) -> Iterator[None]:
        with self._changed:
            self._callers += 1
        try:
            yield
        finally:
            with self._changed:
                self._callers -= 1
                self._changed.notify_all()

    def give_way(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._callers, MAX_PAUSE_SECONDS)

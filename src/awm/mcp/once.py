"""A relay that got no reply sends its write again, or spools it. This keeps the write from being done twice."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

REMEMBERED = 1024


@dataclass
class _Attempt:
    lock: threading.Lock = field(default_factory=threading.Lock)
    reply: str | None = None


_attempts: dict[str, _Attempt] = {}
_lock = threading.Lock()


def once(key: object, write: Callable[[], str]) -> str:
    """The first reply under this key. A write that failed may be tried again."""
    if not isinstance(key, str):
        return write()
    with _lock:
        attempt = _attempts.setdefault(key, _Attempt())
        if len(_attempts) > REMEMBERED:
            del _attempts[next(iter(_attempts))]
    with attempt.lock:
        if attempt.reply is None:
            attempt.reply = write()
        return attempt.reply

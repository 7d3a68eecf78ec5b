"""The texts that were compressed, held in RAM for whoever compressed them."""

import secrets
import threading

from awm.errors import NotFound

MAX_TEXTS = 512
MAX_CHARS = 16 << 20


class Originals:
    def __init__(self) -> None:
        self._texts: dict[tuple[str | None, str], str] = {}
        self._lock = threading.Lock()

    def keep(self, agent: str | None, text: str) -> str:
        """Returns its ref. That is random, so that one from an earlier server never finds another text."""
        ref = f"awm_orig_{secrets.token_hex(4)}"
        with self._lock:
            self._texts[agent, ref] = text
            while len(self._texts) > MAX_TEXTS or sum(map(len, self._texts.values())) > MAX_CHARS:
                del self._texts[next(iter(self._texts))]
        return ref

    def get(self, agent: str | None, ref: str) -> str:
        with self._lock:
            text = self._texts.get((agent, ref.strip()))
        if text is None:
            raise NotFound("No original has that ref. Only recent ones are held: run the command that made it again.")
        return text

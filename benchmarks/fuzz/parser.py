"""A parser as the fuzzer sees it, and the bad input that is made for it."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from awm import AwmError
from awm.validation import NOT_TEXT
from benchmarks.fuzz.values import TEXTS, spoiled

_TOKEN = re.compile(r"\w+|\s|[^\w\s]+")
_VALUE = re.compile(r"(?<=: ).+|(?<== ).+|(?<=[=,])[^ ,\n]+")
_ENCODINGS = ("utf-8", "utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252", "shift_jis")


@dataclass(frozen=True)
class Parser:
    """`read` asserts what must hold of its result. It may raise only `refusals`.

    A sample is text, bytes, or a value that `dump` writes as JSON. `takes` says what can reach the parser:
    any bytes, any string, or only text that has been checked to hold no NUL and no lone surrogate.
    """

    name: str
    read: Callable[[Any], object]
    samples: Sequence[Any]
    takes: str = "text"
    refusals: tuple[type[Exception], ...] = (AwmError,)
    dump: Callable[[Any], str] = json.dumps

    def written(self, sample: Any) -> str:
        if isinstance(sample, bytes):
            return sample.decode("latin-1")
        return sample if isinstance(sample, str) else self.dump(sample)

    def given(self, text: str, encoding: str = "utf-8") -> str | bytes:
        if self.takes == "bytes":
            return text.encode("latin-1" if isinstance(self.samples[0], bytes) else encoding, "replace")
        return NOT_TEXT.sub("", text) if self.takes == "text" else text

    def mutants(self, random: Random, noise: Sequence[str]) -> Iterator[str | bytes]:
        while True:
            sample = random.choice(self.samples)
            if isinstance(sample, dict | list) and random.random() < 0.8:
                yield self.given(self.dump(spoiled(sample, random)))
            elif isinstance(sample, str) and random.random() < 0.2:
                value = random.choice(list(_VALUE.finditer(sample)) or [None])
                start, end = value.span() if value else (0, len(sample))
                yield self.given(sample[:start] + random.choice(TEXTS) + sample[end:])
            else:
                yield self.given(_edited(self.written(sample), random, noise), random.choice(_ENCODINGS))


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def saved(name: str, data: bytes) -> Path:
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def as_lines(rows: object) -> str:
    return "".join(f"{json.dumps(row)}\n" for row in (rows if isinstance(rows, list) else [rows]))


def _edited(text: str, random: Random, noise: Sequence[str]) -> str:
    parts = tokens(text)
    pools = (parts.copy(), parts.copy(), TEXTS, TEXTS, noise)
    for _ in range(random.choice((1, 1, 2, 4, 12))):
        at = random.randrange(len(parts) + 1)
        put = random.choice(random.choice(pools))
        put *= random.choice((0, 1, 1, 1, 1, 2, 1100 if len(put) < 4 else 3))
        parts[at : at + random.choice((0, 0, 1, 1, 1, 3, len(parts)))] = [put]
    return "".join(parts)

"""Fits the detectors of causes in answers, and of failures that prompts report."""

import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from awm.conversations import lines
from awm.conversations.causes import BARS, Detector, Head, grams
from benchmarks.places import DATA, Skipped

STRENGTH = 15


class Example(NamedTuple):
    head: str
    project: str
    text: str
    label: bool


@cache
def examples() -> list[Example]:
    """The written ones have no project."""
    found = []
    for head, label, _, block in _sections("written.txt"):
        found += [Example(head, "", text, label == "yes") for text in block.splitlines()]
    for head, label, project, block in _sections("labels.txt"):
        known = _texts(project)
        found += [Example(head, project, known[each], label == "yes") for each in block.split() if each in known]
    return found


@cache
def fit(without: str | None) -> Detector:
    """The detector, fitted on everything but one of the replay's projects."""
    return Detector({f"{head}.{name}": values for head in BARS for name, values in _weights(head, without)})


def _weights(head: Head, without: str | None) -> Iterator[tuple[str, np.ndarray]]:
    used = [each for each in examples() if each.head == head and each.project != without]
    found = [grams(each.text) for each in used]
    counts = Counter(gram for each in found for gram in each)
    columns = DictVectorizer()
    features = columns.fit_transform({gram: len(each) ** -0.5 for gram in each if counts[gram] > 1} for each in found)
    regression = LogisticRegression(C=STRENGTH, max_iter=500).fit(features, [each.label for each in used])
    yield "grams", np.array(columns.feature_names_, np.uint32)
    yield "weights", regression.coef_[0].astype(np.float16)
    yield "bias", regression.intercept_[0]


def _sections(name: str) -> list[tuple[str, str, str, str]]:
    return re.findall(r"## (\w+) (yes|no) ?(\w*)\n((?:.+\n)+)", (Path(__file__).parent / name).read_text())


@cache
def _texts(project: str) -> dict[str, str]:
    """Each prompt, and each sentence of an answer, by its checksum."""
    path = DATA / "replay" / project / "turns.jsonl.gz"
    if not path.exists():
        raise Skipped(f"there is no {path}")
    turns = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    found = [sentence for turn in turns for thought in lines.thoughts(turn["answer"]) for sentence in thought]
    return {f"{zlib.crc32(text.encode()):08x}": text for text in (*found, *(turn["prompt"] for turn in turns))}

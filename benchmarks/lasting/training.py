"""Fits the classifier's weights."""

import gzip
import json
import re
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from awm.conversations.classifier import HEADS, KINDS, Classifier, grams, shape
from awm.conversations.sentences import own_sentences
from benchmarks.embeddings import CachedEmbedder, real_embedder
from benchmarks.places import DATA


def _rows(path):
    raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in raw.splitlines()]


def _labels(kind):
    labels = {"lasts": kind != "none", "standing": kind == "rule", "revokes": kind == "revokes", "everywhere": False}
    return labels | {"corrects": kind == "rule"} | ({each: each == kind for each in KINDS} if kind in KINDS else {})


def _examples(without):
    for row in _rows(DATA / "lasting" / "sentences.jsonl"):
        yield row["text"], _labels(row["kind"]), 1 if row.get("sure", True) else 0.5
    for folder in sorted((DATA / "replay").iterdir()):
        if not folder.is_dir() or folder.name == without:
            continue
        quotes, moments = _rows(folder / "lasting.jsonl"), _rows(folder / "moments.jsonl")
        for turn in _rows(folder / "turns.jsonl.gz"):
            for each in own_sentences(turn["prompt"]):
                mine = [q for q in quotes if q["turn"] == turn["id"]]
                kinds = [q["kind"] for q in mine if q["quote"] in each.text or each.text in q["quote"]]
                yield each.text, _labels(kinds[0] if kinds else "none"), 1
            if kinds := {m["kind"] for m in moments if m["turn"] == turn["id"]} & {"quiet", "prior-work"}:
                yield turn["prompt"][:400], {"steers": "quiet" in kinds}, 1
    for path in sorted((Path(__file__).parent / "written").iterdir()):
        for label, block in re.findall(r"## (\w+)\n((?:.+\n)+)", path.read_text()):
            if label in ("quotes", "own"):
                labels = {"quotes": label == "quotes"}
            elif label in ("picks", "counts"):
                labels = {"picks": label == "picks"}
            elif label in ("steers", "asks"):
                labels = _labels("none") | dict.fromkeys(("steers", "steers_first"), label == "steers")
            else:
                labels = _labels("rule") | {"everywhere": True} if label == "everywhere" else _labels(label)
            yield from ((text, labels, 1) for text in block.splitlines())


@cache
def fit(without: str | None) -> Classifier:
    """The classifier, fitted on everything but one of the replay's projects."""
    texts, labels, weights = zip(*_examples(without), strict=True)
    found = [grams(text) for text in texts]
    known = sorted(gram for gram, count in Counter(g for each in found for g in each).items() if count > 1)
    columns = {gram: column for column, gram in enumerate(known)}
    words = sparse.lil_array((len(texts), len(known)))
    for row, each in enumerate(found):
        words[row, [columns[gram] for gram in each if gram in columns]] = len(each) ** -0.5
    shapes = np.array([shape(text) for text in texts])
    vectors = CachedEmbedder(real_embedder(threads=1)).embed_documents(texts)
    fitted = {"grams": np.array(known, np.uint32)}
    for model, dense in (("words", shapes), ("meaning", np.hstack([shapes, vectors]))):
        features, heads = sparse.hstack([words, dense]).tocsr(), []
        for head in HEADS:
            rows = [row for row, each in enumerate(labels) if head in each]
            strength = 30 if head in ("revokes", "everywhere", "quotes", "picks") else 3
            regression = LogisticRegression(C=strength, fit_intercept=False, max_iter=300)
            regression.fit(features[rows], [labels[row][head] for row in rows], np.array(weights)[rows])
            heads.append(regression.coef_[0])
        matrix = np.array(heads).T
        fitted[f"{model}.grams"] = matrix[: len(known)].astype(np.float16)
        fitted[f"{model}.dense"] = matrix[len(known) :].astype(np.float32)
        fitted[f"{model}.bar"] = np.array(0.4)
    return Classifier(fitted)

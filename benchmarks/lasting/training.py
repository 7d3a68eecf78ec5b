"""Fits the classifier's weights: a logistic regression with an L2 penalty for each question."""

import hashlib
import inspect
import os
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from awm import Settings
from awm.conversations import classifier, sentences
from awm.conversations.classifier import HEADS, Classifier, grams, length
from awm.encoders.models import PHRASING_LAYERS, CheckedEmbedder
from awm.encoders.runtime import load_first_layers
from awm.settings import DEFAULT_INFERENCE_MODEL
from benchmarks.embeddings import CachedEmbedder, real_embedder
from benchmarks.lasting import examples
from benchmarks.lasting.examples import Example
from benchmarks.places import CACHE, DATA

# One over the penalty. Questions whose labels are clear-cut need less of it.
STRENGTH = {"explicit": 30, "revokes": 60, "everywhere": 60, "quotes": 30, "picks": 30, "steers": 10}
DEFAULT_STRENGTH = 2.5
# The length of each block of inputs, beside the words' 1. A shorter block is trusted less.
CONTEXT_SCALE, MEANING_SCALE, PHRASING_SCALE = 0.5, 0.3, 0.7
# Some projects have thrice the share of lasting words, so each of the replay's gets an offset. None of those ships.
WITH_OFFSETS = ("lasts", "standing")
OFFSET_SCALE = 3
# Rounded weights compress to a fraction.
GRAM_STEP = 1 / 32


@cache
def models() -> tuple[CheckedEmbedder, CachedEmbedder]:
    """The embedder and the phrasing model, each with its vectors kept on disk."""
    phrasing = load_first_layers(DEFAULT_INFERENCE_MODEL, Settings.from_env().model_cache, PHRASING_LAYERS)
    return CheckedEmbedder(CachedEmbedder(real_embedder())), CachedEmbedder(phrasing)


@cache
def fit(without: str | None) -> Classifier:
    """The classifier, fitted on everything but that project of the replay."""
    if without is not None and without not in examples.projects():
        raise ValueError(f"{without!r} is not one of {', '.join(examples.projects())}")
    path = CACHE / "lasting" / f"{without or 'all'}-{_fingerprint()}.npz"
    if not path.exists():
        weights = _fit({name: steps for name, steps in examples.projects().items() if name != without})
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(partial := path.with_suffix(f".{os.getpid()}.npz"), **weights)
        partial.replace(path)
    with np.load(path) as weights:
        return Classifier(weights)


def _fingerprint() -> str:
    here = Path(__file__).parent
    code = [Path(inspect.getfile(each)) for each in (classifier, sentences, sentences.unwrapped, examples)]
    data = [*DATA.glob("replay/*/*.jsonl*"), DATA / "lasting" / "sentences.jsonl", *examples.WRITTEN.iterdir()]
    return hashlib.sha256(b"".join(map(Path.read_bytes, [here / "training.py", *code, *sorted(data)]))).hexdigest()[:16]


def _fit(projects: dict[str, list[examples.Step]]) -> dict[str, np.ndarray]:
    found = {"text": list(examples.of_texts(projects)), "prompt": list(examples.of_prompts(projects))}
    known = _vocabulary(found["text"])
    reader = Classifier({"grams": known} | _model("text:words", found["text"], known))
    found["statement"] = list(examples.of_statements(projects, reader))
    weights = {"grams": (known := _vocabulary([each for some in found.values() for each in some]))}
    for name in HEADS:
        weights |= _model(name, found[name.partition(":")[0]], known)
    return weights


def _vocabulary(found: list[Example]) -> np.ndarray:
    counts = Counter(gram for text in {each.text for each in found} for gram in grams(text))
    return np.array(sorted(gram for gram, count in counts.items() if count > 1), np.uint32)


def _model(name: str, found: list[Example], known: np.ndarray) -> dict[str, np.ndarray]:
    texts, (embedder, phrasing) = [each.text for each in found], models()
    projects = sorted({each.project for each in found if each.project})
    offsets = OFFSET_SCALE * np.array([[1, *(each.project == name for name in projects)] for each in found])
    usual = np.mean([each.context for each in found if each.project or not projects], axis=0)
    blocks = [(np.array([[length(each.text), *(each.context or usual)] for each in found]), CONTEXT_SCALE)]
    if not name.endswith("words"):
        blocks.append((embedder.embed_documents(texts), MEANING_SCALE))
    if name.endswith("phrasing"):
        blocks.append((phrasing.embed_documents(texts), PHRASING_SCALE))
    inputs = np.hstack([block for block, _ in blocks])
    scales = np.concatenate([scale / block.shape[1] ** 0.5 / (block.std(axis=0) + 1e-6) for block, scale in blocks])
    middle = inputs.mean(axis=0)
    dense, words = np.hstack([(inputs - middle) * scales, offsets]).astype(np.float32), _words(texts, known)
    by_gram, by_input = [], []
    for head in HEADS[name]:
        rows = [row for row, each in enumerate(found) if head in each.labels]
        labels, weights = np.array([(found[row].labels[head], found[row].weight) for row in rows], np.float32).T
        width = None if head in WITH_OFFSETS else len(scales) + 1
        fitted = _regression(words[rows], dense[rows, :width], labels, weights, STRENGTH.get(head, DEFAULT_STRENGTH))
        of_grams, of_inputs, of_offsets = np.split(fitted, [len(known), len(known) + len(scales)])
        by_gram.append(np.round(of_grams / GRAM_STEP) * GRAM_STEP + 0.0)
        by_input.append([OFFSET_SCALE * of_offsets[0] - of_inputs * scales @ middle, *(of_inputs * scales)])
    return {f"{name}.grams": np.array(by_gram, np.float16).T, f"{name}.dense": np.array(by_input, np.float32).T}


def _words(texts: list[str], known: np.ndarray) -> sparse.csr_array:
    columns = {gram: column for column, gram in enumerate(known.tolist())}
    cells = [
        (len(found) ** -0.5, row, columns[gram])
        for row, found in enumerate(map(grams, texts))
        for gram in found
        if gram in columns
    ]
    values, *places = zip(*cells, strict=True)
    return sparse.csr_array((values, places), shape=(len(texts), len(known)))


def _regression(
    words: sparse.csr_array, dense: np.ndarray, labels: np.ndarray, weights: np.ndarray, strength: float
) -> np.ndarray:
    """Scikit-learn would need both matrices in one, which is many times slower."""

    def loss(fitted: np.ndarray) -> tuple[float, np.ndarray]:
        logits = words @ fitted[: words.shape[1]] + dense @ fitted[words.shape[1] :].astype(np.float32)
        errors = weights * (expit(logits) - labels)
        slope = np.concatenate([errors @ words, errors.astype(np.float32) @ dense]) + fitted / strength
        return weights @ (np.logaddexp(0, logits) - labels * logits) + fitted @ fitted / (2 * strength), slope

    start = np.zeros(words.shape[1] + dense.shape[1])
    return minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x

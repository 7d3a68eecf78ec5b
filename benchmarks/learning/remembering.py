"""Keeps the models' answers between runs, for the parts that ask the same again and again and time nothing."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from unittest.mock import patch

import apsw
import numpy as np

from awm.encoders.runtime import CrossEncoder, Floats
from benchmarks.embeddings import CachedEmbedder
from benchmarks.places import CACHE

_BUSY_MS = 60_000


@contextmanager
def remembered_answers() -> Iterator[None]:
    """Within this, each pair of texts reaches a cross-encoder once a machine, and each query the embedder once."""
    CACHE.mkdir(parents=True, exist_ok=True)
    real_score, real_query, queries = CrossEncoder.score, CachedEmbedder.embed_query, {}

    @cache
    def fingerprint(model: CrossEncoder) -> list[list[float]]:
        # Another model, or another build of it, answers this differently.
        return real_score(model, [("Where is the key?", "The key is under the mat.")]).tolist()

    def score(model: CrossEncoder, pairs: Sequence[tuple[str, str]], max_tokens: int = 128) -> Floats:
        rows = []
        for pair in pairs:
            key = hashlib.sha256(json.dumps([fingerprint(model), pair, max_tokens]).encode()).digest()
            if (logits := kept.execute("select logits from scores where key = ?", [key]).get) is None:
                logits = real_score(model, [pair], max_tokens)[0].astype("<f4").tobytes()
                kept.execute("insert or ignore into scores values (?, ?)", [key, logits])
            rows.append(np.frombuffer(logits, "<f4"))
        return np.array(rows).reshape(len(pairs), len(model.labels))

    def embed_query(embedder: CachedEmbedder, text: str) -> Floats:
        if (embedder.name, text) not in queries:
            queries[embedder.name, text] = real_query(embedder, text)
        return queries[embedder.name, text]

    with (
        closing(apsw.Connection(str(CACHE / "scores.db"))) as kept,
        patch.object(CrossEncoder, "score", score),
        patch.object(CachedEmbedder, "embed_query", embed_query),
    ):
        kept.set_busy_timeout(_BUSY_MS)
        kept.pragma("journal_mode", "wal")
        kept.pragma("synchronous", "off")
        kept.execute("create table if not exists scores (key blob primary key, logits blob not null)")
        yield

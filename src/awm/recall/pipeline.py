"""Recall, step by step."""

import numpy as np

from awm.cognition import bm25
from awm.engine import Engine
from awm.errors import ModelError
from awm.recall import budget
from awm.recall.request import Request
from awm.records import Hit, Recall, Replaced
from awm.store import backlog, memories
from awm.store.index.arrays import best
from awm.store.pools import Scope
from awm.text.excerpts import excerpt
from awm.text.terms import terms

CANDIDATES = 100
KEYWORD_WEIGHT = 0.6


def recall(engine: Engine, scope: Scope, request: Request) -> Recall:
    if not request.query:
        return Recall()
    wanted = list(dict.fromkeys(terms(request.query)))
    embedder, vector = engine.embedder(), None
    problem = engine.models.embedder.problem
    if embedder:
        try:
            vector = embedder.embed_query(request.query)
        except ModelError as error:
            problem = str(error)
    degraded = problem and f"Recall used keywords only, because {problem}."
    with engine.corpus(scope, embedder) as corpus:
        if not corpus.indexed:
            return Recall(degraded=degraded)
        allowed = corpus.allowed(tags=request.tags, as_of=request.as_of)
        found = corpus.occurrences(wanted)
        idf = bm25.idf(found.frequencies, corpus.indexed)
        shares = bm25.saturation(found.counts, corpus.lengths[found.slots], corpus.mean_length)
        weights = np.repeat(idf / idf.sum(), found.frequencies) * shares
        coverage = np.bincount(found.slots, weights, corpus.size) * allowed
        slots = best(coverage, max(CANDIDATES, request.limit), above=0)
        cosine = np.zeros(len(slots), np.float32)
        if vector is not None:
            slots = np.union1d(slots, corpus.nearest(vector, allowed, max(CANDIDATES, request.limit)))
            cosine = np.nan_to_num(corpus.similarity(vector, slots)[0])
            if corpus.model is None or backlog.count(corpus.tx, corpus.model, scope, most=1):
                degraded = "Some memories await their vectors, and were searched by keyword only."
        scores = cosine + KEYWORD_WEIGHT * coverage[slots]
        order = np.lexsort((-slots, -scores))[: request.limit]
        rows = corpus.rows(slots[order])
        older = memories.by_id(corpus.tx, scope, [id for row in rows.values() if (id := row.engram.supersedes)])
    hits = []
    for place in order.tolist():
        engram = rows[int(slots[place])].engram
        old = older[engram.supersedes].engram if engram.supersedes in older else None
        hits.append(
            Hit(
                engram=engram,
                score=float(scores[place]),
                confidence=float(np.clip(scores[place], 0, 1)),
                signals={"keywords": float(coverage[slots[place]]), "meaning": float(cosine[place])},
                replaces=Replaced(id=old.id, text=old.content, reason=old.retired_reason, date=engram.created_at)
                if old
                else None,
            )
        )
    hits = [
        hit for hit in hits if hit.confidence >= request.require_confidence and max(hit.score, 0) >= request.min_score
    ]
    return budget.fit(hits, request, lambda hit, chars: excerpt(hit.content, set(wanted), chars), degraded)

"""Recall, step by step."""

from awm.engine import Engine
from awm.recall import budget, candidates, shortlist
from awm.recall.request import Request
from awm.recall.understanding import understand
from awm.records import Hit, Recall
from awm.store import backlog
from awm.store.pools import Scope
from awm.text.excerpts import excerpt


def recall(engine: Engine, scope: Scope, request: Request) -> Recall:
    if not request.query:
        return Recall()
    query = understand(engine, scope, request)
    degraded = query.problem and f"Recall used keywords only, because {query.problem}."
    with engine.corpus(scope, query.embedder) as corpus:
        field = corpus.indexed and candidates.gather(
            corpus, query, corpus.allowed(tags=request.tags, as_of=request.as_of), request.limit
        )
        if (
            query.embedder
            and corpus.indexed
            and (corpus.model is None or backlog.count(corpus.tx, corpus.model, scope, most=1))
        ):
            degraded = "Some memories await their vectors, and were searched by keyword only."
        found = shortlist.read(corpus, scope, query, field, field.order()[: request.limit]) if field else []
    hits = [
        Hit(
            engram=c.row.engram,
            score=c.score,
            confidence=min(max(c.score, 0), 1),
            signals=c.signals,
            replaces=c.replaces,
        )
        for c in found
    ]
    hits = [
        hit for hit in hits if hit.confidence >= request.require_confidence and max(hit.score, 0) >= request.min_score
    ]
    return budget.fit(hits, request, lambda hit, chars: excerpt(hit.content, query.terms, chars), degraded)

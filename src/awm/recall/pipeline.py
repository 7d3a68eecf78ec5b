"""Recall, step by step.

Runs a recall with an eye on one memory, and says at which step it falls out.
"""

import time
import uuid
from collections.abc import Iterator
from dataclasses import replace

from awm.anchors import with_anchors
from awm.engine import Engine
from awm.errors import InvalidInput
from awm.recall import candidates, ranking, render
from awm.recall.ranking import Ranking, rank
from awm.recall.request import Request
from awm.recall.shortlist import Candidate
from awm.records import Activity, Engram, Explanation, Hit, Recall, Step
from awm.store import entries, memories
from awm.store.pools import Scope, pool_name
from awm.store.rows import Row
from awm.text.passages import excerpt
from awm.text.printable import one_line
from awm.text.tokens import count_tokens

# A hit that is less sure than this was only shown, and does not count as used.
USED_FROM = 0.25
LOGGED_QUERY_CHARS = 500


def recall(engine: Engine, scope: Scope, request: Request) -> Recall:
    if not request.query:
        return Recall()
    if request.use_reranker and not engine.background:
        # Before the clock starts: loading happens once, and is no part of a recall's latency.
        engine.models.load()
    started = time.perf_counter()
    with engine.traffic.call():
        ranking = rank(engine, scope, request)
        chosen = chosen_of(ranking, request)
        hits = fitted(ranking, chosen, request, scope)
        text = render.fenced([render.entry(hit) for hit in hits])
        found = Recall(
            id=str(uuid.uuid4()),
            hits=tuple(hits),
            text=text,
            tokens=count_tokens(text),
            degraded=" ".join(ranking.troubles) or None,
            calibrated=ranking.calibrated,
        )
    _remember(engine, scope, request, ranking, found, chosen[: len(hits)], time.perf_counter() - started)
    return found


def chosen_of(ranking: Ranking, request: Request) -> list[Candidate]:
    sure = [candidate for candidate in ranking.candidates if not too_unsure(candidate, request)][: request.limit]
    return [candidate for candidate in sure if candidate.id not in request.already_shown]


def too_unsure(candidate: Candidate, request: Request) -> str | None:
    """Why a candidate is held back, if it is."""
    required = max(request.require_confidence, request.capture_confidence * (candidate.row.engram.origin == "capture"))
    if candidate.confidence < required:
        return f"Its confidence is {candidate.confidence:.2f}, and {required:.2f} is required."
    if max(candidate.score, 0) < request.min_score:
        return f"Its score is {candidate.score:.2f}, and {request.min_score:.2f} is required."
    engram = candidate.row.engram
    if engram.stage == "archived" and not engram.retired_at and candidate.confidence < candidates.STRONG_MATCH:
        return (
            f"It is archived, and so needs a confidence of {candidates.STRONG_MATCH}, not {candidate.confidence:.2f}."
        )
    return None


def fitted(ranking: Ranking, chosen: list[Candidate], request: Request, scope: Scope) -> list[Hit]:
    by_id, terms = {candidate.id: candidate for candidate in chosen}, ranking.query.terms
    return render.fit(
        with_anchors([_hit(candidate, scope) for candidate in chosen], scope),
        request,
        lambda hit, chars: excerpt(hit.content, terms, chars, by_id[hit.id].span[0]),
    )


def _hit(candidate: Candidate, scope: Scope) -> Hit:
    engram = candidate.row.engram
    newest = max(candidate.outdated_by, key=lambda other: memories.position(other.row.engram), default=None)
    unshown = [candidate.outdated_by_unshown] if candidate.outdated_by_unshown else []
    return Hit(
        engram=engram,
        # A peer's own memory, which the hive lets into a recall.
        label=f"by {one_line(engram.agent)}" if not engram.workspace and engram.agent != scope.agent else None,
        score=candidate.score,
        confidence=candidate.confidence,
        signals=candidate.signals,
        replaces=candidate.replaces,
        conflicts_with=(*(other.id for other in candidate.outdated_by + candidate.outdates), *unshown),
        outdated_by=newest.id if newest else candidate.outdated_by_unshown,
    )


def _remember(
    engine: Engine,
    scope: Scope,
    request: Request,
    ranking: Ranking,
    found: Recall,
    shown: list[Candidate],
    seconds: float,
) -> None:
    line = Activity(
        agent=scope.agent or "",
        at=engine.now(),
        event="recall",
        recall_id=found.id,
        session_id=request.session_id,
        query=ranking.query.text[:LOGGED_QUERY_CHARS] if request.log_query else None,
        memory_ids=tuple(hit.id for hit in found),
        latency_ms=1000 * seconds,
    )
    # A look into the past says nothing of what matters now.
    used = [] if request.as_of else [candidate for candidate in shown if candidate.confidence >= USED_FROM]
    counted = [each for each in used if scope.may_change(pool_name("", each.row.engram.workspace))]
    engine.journal.record([line, *_stale(line, used)], [(each.row, each.lifted_by) for each in counted])


def _stale(line: Activity, used: list[Candidate]) -> Iterator[Activity]:
    for candidate in used:
        if candidate.outdated_by:
            yield replace(line, event="stale", memory_ids=(candidate.id,), query=None, latency_ms=None)


def explain(engine: Engine, scope: Scope, request: Request, id: str) -> Explanation:
    if not request.query:
        raise InvalidInput("query is empty. Give it some text.")
    with engine.database.read() as tx:
        row = memories.find(tx, scope, id)
    if reason := _filtered(row.engram, request):
        return Explanation(engram=row.engram, dropped_at="filters", reason=reason)
    ranked = ranking.rank(engine, scope, request)
    if row.engram.id in (candidate.id for candidate in ranked.candidates):
        return _on_the_shortlist(ranked, request, scope, row.engram)
    return _in_the_first_stage(engine, scope, request, ranked, row)


def _filtered(engram: Engram, request: Request) -> str | None:
    asked = {tag.casefold() for tag in request.tags}
    if engram.retracted_at or (engram.retired_at and (request.as_of is None or engram.retired_at <= request.as_of)):
        successor = engram.superseded_by or engram.retracted_by
        return f"It is {engram.status}" + (f", and {successor} has taken its place." if successor else ".")
    if request.as_of and engram.created_at > request.as_of:
        return f"It did not hold yet on {request.as_of.date()}."
    if missing := asked - {tag.casefold() for tag in engram.tags}:
        return f"It lacks the tag {min(missing)}."
    if entries.SYNTHESIS_TAG in asked:
        return None
    if entries.is_synthesis(engram):
        return f"It is a synthesis, which is recalled only with the tag {entries.SYNTHESIS_TAG}."
    if engram.memory_class == "structural" and not request.include_structural:
        return "It is structural, and structural memories were not asked for."
    return None


def _on_the_shortlist(ranked: Ranking, request: Request, scope: Scope, engram: Engram) -> Explanation:
    rank, candidate = next(pair for pair in enumerate(ranked.candidates, start=1) if pair[1].id == engram.id)
    chosen = chosen_of(ranked, request)
    step: Step | None
    if reason := too_unsure(candidate, request):
        step = "confidence"
    elif engram.id not in (each.id for each in chosen):
        step, reason = "ranking", f"It ranks {rank}, and the limit is {request.limit}."
    elif engram.id not in (hit.id for hit in fitted(ranked, chosen, request, scope)):
        step, reason = "budget", f"The {request.max_tokens} tokens leave no room for it."
    else:
        step, reason = None, f"It is returned, at rank {rank}."
    found = Explanation(engram=engram, dropped_at=step, reason=reason, rank=rank, score=candidate.score)
    return replace(found, confidence=candidate.confidence, signals=candidate.signals)


def _in_the_first_stage(engine: Engine, scope: Scope, request: Request, ranked: Ranking, row: Row) -> Explanation:
    with engine.corpus(scope, ranked.query.embedder) as corpus:
        slot = corpus.slot(row.pool, row.seq)
        field, reader = ranking.first_stage(corpus, ranked.query, request, engine.now())
        was_candidate = slot is not None and field.place(slot) is not None
        field.admit([] if slot is None else [slot])
        if slot is None or (place := field.place(slot)) is None:
            return Explanation(
                engram=row.engram, dropped_at="candidates", reason="It is not in the index. Run `awm reindex`."
            )
        [candidate], rank = reader.candidates([place]), field.order().tolist().index(place) + 1
    found = Explanation(
        engram=row.engram, dropped_at="ranking", reason="", score=candidate.score, signals=candidate.signals
    )
    if was_candidate:
        return replace(
            found,
            rank=rank,
            reason=f"It ranks {rank} of {len(field.slots)} candidates, and the limit is {request.limit}.",
        )
    return replace(found, dropped_at="candidates", reason="It is among the nearest neither by keywords nor by meaning.")

"""Conflicts between a private note and a shared one. No pool can record them, so each recall looks at its own few."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from awm.cognition.changes import judgement, pairs
from awm.encoders.models import CheckedEmbedder
from awm.encoders.protocols import Vectors
from awm.errors import ModelError
from awm.recall.shortlist import Candidate
from awm.records import Engram
from awm.store import entries, ordering, vectors
from awm.store.conflicts import Pair
from awm.store.index.corpus import Corpus

MAX_COMPARED = 20


def pairs_across(corpus: Corpus, embedder: CheckedEmbedder, best: list[Candidate], personal: str) -> Iterator[Pair]:
    """In slots. A project may depart from a preference, so the `personal` workspace takes no part."""
    claims = [each for each in best[:MAX_COMPARED] if entries.is_claim(each.row.engram)]
    claims = [each for each in claims if each.row.engram.workspace != personal]
    if len({_is_shared(each.row.engram) for each in claims}) < 2:
        return
    embed = embedder.embed_documents if embedder.is_fitted else None
    known = _first_passages(corpus, claims)
    claims = sorted(
        (each for each in claims if each.slot in known), key=lambda each: ordering.position(each.row.engram)
    )
    for count, newer in enumerate(claims[1:], start=1):
        earlier = claims[:count]
        cosines = embedder.comparable(np.stack([known[each.slot] for each in earlier]) @ known[newer.slot]).tolist()
        near = sorted(zip(earlier, cosines, strict=True), key=lambda each: -each[1])
        for older, cosine in (near[rank] for rank in judgement.candidates([cosine for _, cosine in near])):
            if chance := _chance(older.row.engram, newer.row.engram, cosine, embed):
                yield Pair(older.slot, newer.slot, chance, flagged=True)


def _chance(older: Engram, newer: Engram, cosine: float, embed: judgement.Embed | None) -> float | None:
    """A recall does not wait for the inference model, and embeds only a pair whose words are suspect."""
    if _is_shared(older) == _is_shared(newer) or not pairs.may_outdate(older, newer):
        return None
    verdict = pairs.verdict(older, newer, cosine, None, None, mergeable=False)
    if embed and verdict.relation is judgement.Relation.UPDATE:
        with suppress(ModelError):
            verdict = pairs.verdict(older, newer, cosine, embed, None, mergeable=False)
    return verdict.update_chance if verdict.relation is judgement.Relation.UPDATE else None


def _first_passages(corpus: Corpus, claims: list[Candidate]) -> dict[int, Vectors]:
    """By slot. What is too long for one passage is too long to be judged."""
    return {
        offset + seq: passages[0]
        for pool, offset, seqs in corpus.by_pool(np.array([each.slot for each in claims], np.intp))
        if corpus.model is not None
        for seq, passages in vectors.of_memories(corpus.tx, pool, corpus.model, seqs).items()
    }


def _is_shared(engram: Engram) -> bool:
    return engram.workspace is not None

"""Lasting words: the rules, decisions and facts in what the user typed, each kept as a memory that quotes them.

Every sentence is scored, and the score is kept. Saying a thing again raises it, and taking it back retires it. The
dates of the turns decide, so transcripts may be read in any order, and read again by a better model.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from math import log

import numpy as np

from awm.cognition import bm25
from awm.conversations import classifier, fixes, lines
from awm.conversations.classifier import Statement
from awm.encoders.models import CheckedEmbedder
from awm.encoders.protocols import Vectors
from awm.engine import Engine
from awm.errors import ModelError
from awm.records import Engram, Note, Turn
from awm.store import conflicts, entries, memories, pins, pools, primings, sentences, sources, turns
from awm.store.database import Transaction
from awm.store.index.arrays import Mask
from awm.store.index.turns import Table
from awm.store.pools import Scope
from awm.store.rows import Row, digest, to_millis
from awm.store.sentences import SentenceRow
from awm.store.turns import TurnRow
from awm.text.phrases import GAP
from awm.text.terms import SAID_BY_USER, terms
from awm.upkeep import catch_up
from awm.writing import placing, retiring, write

CONCEPT = "The user said"
TAKEN_BACK = "taken back by the user"

# A turn's vector is made of this much of its request and of its answer.
EMBEDDED_PROMPT_CHARS = 350
EMBEDDED_ANSWER_CHARS = 450
# Two sentences with this cosine say the like.
ALIKE = 0.65
# What a score's log-odds gain each time that the number of conversations which said the like doubles.
REPEAT_GAIN = 0.5
RULE_SHARE = 0.7
# A note that was written in the same turn stands for a sentence from this likeness on.
NOTE_LIKENESS = 0.5
NOTE_SCORE = 0.9
MAX_TURN_LENGTH = timedelta(hours=2)

REVOKES_FROM = 0.5
# How like the revoking sentence a quote must be to be the one that is meant.
REVOKED_LIKENESS = 0.3
MAX_REVOCABLE = 2000
BATCH = 16

logger = logging.getLogger("awm")


def read(engine: Engine, scope: Scope, row: TurnRow) -> list[Engram]:
    """Scores the turn's sentences, and returns the memories that are new."""
    if row.turn.automated:
        withdraw(engine, row)
    with engine.database.read() as tx:
        previous, known = turns.before(tx, row), {each.digest: each for each in sentences.of_turn(tx, row.key)}
        notes = _notes_of(tx, row)
    embedder, statements, vector = _scored(engine, row.turn, previous and previous.turn)
    found = {_digest(each.text): each for each in statements if GAP not in each.text}
    session, model, bar = digest(row.turn.session), model_of(embedder), classifier.shipped().bar(embedder)
    with engine.turn_indexes.open(row.log, model) as index:
        said = {key: _said(index.sentences, key, each.vector, session) for key, each in found.items()}
        raised = _raised(index.sentences, found, session) if found else {}
    rows, new = [], []
    for key, statement in found.items():
        pool, seq, score = row.log.pool, None, statement.score
        if (old := known.get(key)) and old.seq is not None:
            pool, seq, score = old.pool, old.seq, NOTE_SCORE if old.score == np.float32(NOTE_SCORE) else score
        elif score >= bar / 2 and (note := _note_for(statement, notes, embedder)):
            pool, seq, score = note.pool, note.seq, NOTE_SCORE
        elif raised_score(score, said[key]) >= bar or statement.revokes >= REVOKES_FROM:
            kept, is_new = _keep(engine, scope, row, statement)
            pool, seq = (kept.pool, kept.seq) if kept else (pool, seq)
            new += [kept] if kept and is_new else []
        scores = (score, statement.rule, statement.revokes, said[key], model, turns.packed(statement.vector))
        rows.append(SentenceRow(pool, row.log.owner, row.key, session, to_millis(row.at), key, seq, *scores))
    with engine.database.write() as tx:
        keys = {row.log.pool, *(each.pool for each in (*rows, *known.values()))}
        changes = {pool: pools.change(tx, pool) for pool in pools.in_locking_order(tx, list(keys))}
        if turns.mark_read(changes[row.log.pool], row, reader_of(embedder), model, vector):
            for pool, change in changes.items():
                # A memory keeps its sentence, even if a newer model would cut the text elsewhere.
                sentences.delete(
                    change, row.key, [key for key, old in known.items() if key in found or old.seq is None]
                )
                here = [each for each in rows if each.pool == pool]
                alive = {None, *(each.seq for each in memories.by_seq(tx, pool, [each.seq or 0 for each in here]))}
                sentences.insert(change, [each for each in here if each.seq in alive])
            fixes.store(changes[row.log.pool], row)
            sentences.set_said(changes[row.log.pool], raised)
    if new:
        _apply_revocations(engine, scope, row)
        catch_up.after_write(engine, [each.engram for each in new])
    return [each.engram for each in new]


def read_backlog(engine: Engine, scope: Scope) -> Iterator[int]:
    """Without an embedder, only what was never read: that would replace good scores by worse ones."""
    embedder = engine.models.embedder.get()
    done: set[int] = set()
    while True:
        with engine.database.read() as tx:
            rows = turns.unread(tx, scope, reader_of(embedder) if embedder else None, BATCH)
            agents = {row.key: pools.agent_of(tx, row.log.pool) for row in rows}
        # One that comes back could not be read, as the embedder fails. It waits for the next round.
        if not (rows := [row for row in rows if row.key not in done]):
            break
        for row in rows:
            with engine.claims.claim(f"read-{row.log.pool}") as ours:
                if ours:
                    read(engine, Scope.of(agents[row.key], row.personal), row)
            done.add(row.key)
            yield 1
    while count := _rate(engine, scope):
        yield count


def withdraw(engine: Engine, row: TurnRow) -> None:
    """For a turn that was rewound, or that no person typed: deletes the quotes that only it gave."""
    with engine.database.read() as tx:
        found = sentences.of_turn(tx, row.key)
    for each in found:
        with engine.database.write() as tx:
            change = pools.change(tx, each.pool)
            sentences.delete(change, row.key, [each.digest])
            for quote in memories.by_seq(tx, each.pool, [] if each.seq is None else [each.seq]):
                engram = quote.engram
                in_use = pins.is_marked(tx, quote) or memories.referring_to(tx, engram.id)
                said_elsewhere = sentences.of_memory(tx, quote.pool, quote.seq)
                if lines.is_quote(engram) and not (engram.retired_at or in_use or said_elsewhere):
                    for earlier in memories.predecessors(tx, quote):
                        memories.save(change, earlier.changed(superseded_by=None, retired_at=None, retired_reason=None))
                    retiring.let_go(change, quote)
                    memories.delete(change, quote)


def raised_score(score: float, said: int) -> float:
    odds = score / max(1 - score, 1e-6) * np.exp(REPEAT_GAIN * log(1 + said, 2))
    return float(odds / (1 + odds))


def weight(sentence: SentenceRow) -> float:
    """How likely it is to matter in a conversation of which nothing is known yet."""
    return raised_score(RULE_SHARE * sentence.rule + (1 - RULE_SHARE) * sentence.score, sentence.said)


def why(sentence: SentenceRow) -> str:
    return f"said in {sentence.said + 1} conversations" if sentence.said else "lasting words"


def cosines(found: Sequence[SentenceRow]) -> Vectors:
    """Of each with each. Two sentences whose vectors are missing, or not of one model, have 0."""
    likeness = np.zeros((len(found), len(found)), np.float32)
    for model in {each.model for each in found if each.vector}:
        places = [place for place, each in enumerate(found) if each.vector and each.model == model]
        packed = np.frombuffer(b"".join(found[place].vector or b"" for place in places), "<f2")
        vectors = packed.reshape(len(places), -1).astype(np.float32)
        likeness[np.ix_(places, places)] = vectors @ vectors.T
    return likeness


def embedded(engine: Engine, text: str) -> tuple[Vectors | None, int]:
    """A query's vector and its model, if one is at hand."""
    try:
        if text and (embedder := engine.embedder()):
            return embedder.embed_query(text), model_of(embedder)
    except ModelError as error:
        logger.warning("Turns are found by their words alone, because %s", error)
    return None, model_of(None)


def model_of(embedder: CheckedEmbedder | None) -> int:
    return digest(embedder.name) if embedder else 0


def reader_of(embedder: CheckedEmbedder | None) -> str:
    return f"{classifier.shipped().version} {embedder.name if embedder else 'words'}"


def _scored(
    engine: Engine, turn: Turn, previous: Turn | None
) -> tuple[CheckedEmbedder | None, list[Statement], Vectors | None]:
    if embedder := engine.embedder():
        try:
            text = f"{turn.prompt[:EMBEDDED_PROMPT_CHARS]}\n{turn.answer[:EMBEDDED_ANSWER_CHARS]}"
            vector = embedder.embed_documents([text])[0]
            return embedder, classifier.shipped().statements(turn, previous, embedder), vector
        except ModelError as error:
            logger.warning("The turn is read by its words alone for now, because %s", error)
    return None, classifier.shipped().statements(turn, previous, None), None


def _wording(text: str) -> str:
    return " ".join(["user", *text.casefold().split()])


def _digest(text: str) -> int:
    return digest(_wording(text))


def _alike(table: Table, key: int, vector: Vectors | None) -> Mask:
    alike: Mask = table.live & ((table["digest"] == key) | (table.cosines(vector) >= ALIKE))
    return alike


def _said(table: Table, key: int, vector: Vectors | None, session: int, *also: int) -> int:
    return len({*table["session"][_alike(table, key, vector)].tolist(), *also} - {session})


def _raised(table: Table, found: dict[int, Statement], session: int) -> dict[int, int]:
    """The new counts of the lasting sentences that this turn says again, by their keys."""
    alike = np.any([_alike(table, key, each.vector) for key, each in found.items()], axis=0)
    places = np.flatnonzero(alike & (table["seq"] >= 0) & (table["session"] != session))[-BATCH:]
    return {
        int(table["key"][at]): _said(table, table["digest"][at], table.vector(at), int(table["session"][at]), session)
        for at in places
    }


def _notes_of(tx: Transaction, row: TurnRow) -> list[Row]:
    """The notes that were written while the turn went on."""
    later = turns.latest(tx, row.log, BATCH, "and session_id = ? and at > ?", [row.turn.session, to_millis(row.at)])
    span = [to_millis(row.at), to_millis(min([row.at + MAX_TURN_LENGTH, *(each.at for each in later)]))]
    clauses = "where m.pool = ? and m.created_at between ? and ? and m.origin in ('agent', 'user')"
    found = memories.select(tx, f"{clauses} and m.retired_at is null limit ?", [row.log.pool, *span, BATCH])
    return [each for each in found if entries.is_claim(each.engram)]


def _note_for(statement: Statement, notes: Sequence[Row], embedder: CheckedEmbedder | None) -> Row | None:
    if not notes:
        return None
    texts, own = [each.engram.content[:1000] for each in notes], set(terms(statement.text))
    likeness = np.array([len(own.intersection(terms(text))) / max(len(own), 1) for text in texts])
    if embedder and statement.vector is not None:
        likeness = np.maximum(likeness, embedder.comparable(embedder.embed_documents(texts) @ statement.vector))
    return notes[int(likeness.argmax())] if likeness.max() >= NOTE_LIKENESS else None


def _keep(engine: Engine, scope: Scope, row: TurnRow, statement: Statement) -> tuple[Row | None, bool]:
    """The memory that stands for it, and whether that is new."""
    key, workspace = _digest(statement.text), row.personal if statement.everywhere else None
    source = f"episode:{_wording(statement.text)}"
    with engine.database.read() as tx:
        earlier = primings.captured_as(tx, [pool for pool, _, _ in pools.in_scope(tx, scope)], key)
        if standing := next((each for each in earlier if not _given_up_before(tx, each, row.at)), None):
            return standing, False
        # Release 0.2.0 kept this mark of an episode that was forgotten. Only saying it anew brings it back.
        if not earlier and engine.now() - row.at > MAX_TURN_LENGTH and sources.progress(tx, scope, [source]):
            return None, False
    decided = statement.kind == "decision"
    note = Note(
        CONCEPT,
        statement.text,
        tags=[SAID_BY_USER, f"kind={statement.kind}", *row.tags],
        origin="capture",
        memory_type="episodic",
        event_type="decision" if decided else "user_feedback",
        decision_made=True,
        session_id=row.turn.session,
        created_at=row.at,
        workspace=workspace,
        private=workspace is None,
    )
    written = write.write(engine, scope, note)
    is_new = written.disposition != "reinforced"
    with engine.database.write() as tx:
        change, kept = memories.claim(tx, scope, written.id)
        primings.mark_captured(change, key, kept.seq)
        if is_new and workspace is None:
            memories.save(change, kept := kept.changed(branch=row.turn.branch))
    return kept, is_new


def _given_up_before(tx: Transaction, row: Row, at: datetime) -> bool:
    """If so, to say it again is to go back to it."""
    newer = memories.by_seq(tx, row.pool, conflicts.outdating(tx, row.pool, row.seq))
    return any(end and end <= at for end in (row.engram.retired_at, *(each.engram.created_at for each in newer)))


def _apply_revocations(engine: Engine, scope: Scope, row: TurnRow) -> None:
    """Those of this turn, and later ones that found nothing to take back when they were read."""
    with engine.database.read() as tx:
        later = [REVOKES_FROM, to_millis(row.at)]
        revoking = sentences.lasting(tx, scope, "at", BATCH, "and revokes >= ? and at >= ?", later)
        revoking = [each for each in revoking if lines.is_quote(each[1].engram) and not each[1].engram.supersedes]
        quotes = sentences.lasting(tx, scope, "at desc", MAX_REVOCABLE) if revoking else []
    for sentence, successor in revoking:
        earlier = [
            each
            for each in quotes
            if each[0].at < sentence.at and each[1].pool == successor.pool and each[1].seq != successor.seq
        ]
        for meant in _meant(sentence, successor.engram, earlier):
            with engine.database.write() as tx:
                change = pools.change(tx, successor.pool)
                pair = {each.seq: each for each in memories.by_seq(tx, change.pool, [meant.seq, successor.seq])}
                # A guess ends no pin and no guard.
                current = len(pair) == 2 and not any(each.engram.retired_at for each in pair.values())
                if current and not pins.is_marked(tx, meant) and meant.engram.origin != "user":
                    placing.succeed(change, pair[meant.seq], pair[successor.seq], TAKEN_BACK, engine.now())


def _meant(sentence: SentenceRow, revoking: Engram, earlier: Sequence[tuple[SentenceRow, Row]]) -> list[Row]:
    """The quote that shares a word with it and is most like it, with that quote's restatements."""
    if not earlier:
        return []
    named, worded = set(terms(revoking.content)), [set(terms(row.engram.content)) for _, row in earlier]
    holders: dict[str, int] = defaultdict(int)
    for term in (term for each in worded for term in each):
        holders[term] += 1
    weight = dict(zip(holders, bm25.idf(np.array(list(holders.values())), len(worded) + BATCH).tolist(), strict=True))
    shared = [sum(map(weight.__getitem__, each & named)) / (sum(map(weight.__getitem__, each)) or 1) for each in worded]
    cosines = [cosine(sentence, each) for each, _ in earlier]
    likeness = [
        share and (share if cos is None else (share + cos) / 2) for share, cos in zip(shared, cosines, strict=True)
    ]
    if max(likeness) < REVOKED_LIKENESS:
        return []
    first = earlier[likeness.index(max(likeness))][0]
    return list(
        {
            row.seq: row
            for (each, row), like in zip(earlier, likeness, strict=True)
            if each is first or (like >= REVOKED_LIKENESS and (cosine(first, each) or 0) >= ALIKE)
        }.values()
    )


def cosine(first: SentenceRow, second: SentenceRow) -> float | None:
    if first.vector is None or second.vector is None or first.model != second.model:
        return None
    return float(np.frombuffer(first.vector, "<f2").astype(np.float32) @ np.frombuffer(second.vector, "<f2"))


def _rate(engine: Engine, scope: Scope) -> int:
    """Scores quotes that came without their turn, so that they too can open a conversation."""
    with engine.database.read() as tx:
        rows = sentences.unrated(tx, scope, SAID_BY_USER, BATCH)
    for row in rows:
        engram = row.engram
        embedder, statements, _ = _scored(engine, Turn(session="", prompt=engram.content), None)
        top = max(statements, key=lambda each: each.score, default=None)
        scores = (
            (top.score, top.rule, 0, 0, model_of(embedder), turns.packed(top.vector)) if top else (0, 0, 0, 0, 0, None)
        )
        when = (digest(engram.session_id or ""), to_millis(engram.created_at), _digest(engram.content))
        with engine.database.write() as tx:
            change = pools.change(tx, row.pool)
            if memories.by_seq(tx, row.pool, [row.seq]) and not sentences.of_memory(tx, row.pool, row.seq):
                sentences.insert(change, [SentenceRow(row.pool, "", None, *when, row.seq, *scores)])
    return len(rows)

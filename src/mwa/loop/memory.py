"""A run's use of its memory: priming, recall, and the model's `recall`, `remember` and `supersede` tools."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from awm import Hit, Memory, Primed, Recall
from mwa.errors import AwmError
from mwa.formatting import clipped, short
from mwa.loop.learn import (
    is_dictated,
    keep_note,
    kind_tag,
    learn,
    note_details,
    retire_outdated,
    said_by_owner,
    standing_rules,
)
from mwa.loop.prompts import joined
from mwa.loop.state import Emit, Knowledge, State
from mwa.records import Outcome, Run
from mwa.tools import Tool, ToolError

MOST_RULES = 100
RECALL_TOKENS = 700
LEAST_CONFIDENCE = 0.3
MOST_BACKGROUND, LEAST_BACKGROUND_CONFIDENCE = 3, 0.1
# A model that asks on purpose would rather see a doubtful hit than none.
LEAST_ASKED_CONFIDENCE = 0.05
_KEPT_CHARS = 600


class StoredKnowledge(Knowledge):
    """A memory that fails costs the run a warning, and never its work."""

    def __init__(self, memory: Memory, run: Run, state: State, emit: Emit, *, hops: bool, share_in: str | None) -> None:
        self._memory, self._state, self._emit, self._hops = memory, state, emit, hops
        self._session = short(f"{run.channel}:{run.conversation}", 200)
        self._share_in = share_in
        self._said = said_by_owner(run)
        self._cycles = 0

    def rules(self) -> list[str]:
        with self._forgiving():
            return [rule.content for rule in standing_rules(self._memory, MOST_RULES)]
        return []

    def prime(self, run: Run, tokens: int) -> str:
        with self._forgiving():
            # Each run starts a prompt of its own, so nothing counts as shown already.
            self._memory.conversations.compacted(self._session)
            pinned = self._memory.conversations.start(self._session, max_tokens=tokens // 3)
            primed = self._primed(run.instruction, tokens - pinned.tokens)
            self._state.recalled.priming = primed.id if isinstance(primed, Primed) else None
            if primed.degraded:
                self._emit("warning", message=primed.degraded)
            return joined(self._shown(pinned), self._shown(self._widened(primed, run, tokens - pinned.tokens)))
        return ""

    def recall(self, cue: str, tokens: int) -> str:
        with self._forgiving():
            if (primed := self._primed(cue, tokens)).hits:
                self._emit("recall", query=short(cue, 100), total=len(primed.hits))
            return self._shown(primed)
        return ""

    def brief(self, instruction: str, tokens: int) -> str:
        with self._forgiving():
            return self._shown(self._search(instruction, tokens, LEAST_CONFIDENCE))
        return ""

    def trimmed(self) -> None:
        with self._forgiving():
            self._memory.conversations.compacted(self._session)

    def wonder(self, question: str) -> None:
        if question.strip():
            with self._forgiving():
                keep_note(self._memory, "question", question, short(question, 600), outside=self._state.outside)
                self._emit("question", question=question)

    def sleep(self) -> None:
        with self._forgiving():
            self._cycles += 1
            self._emit("sleep", cycle=self._cycles, edgesStrengthened=self._memory.consolidate().edges_strengthened)

    def learn(self, run: Run, outcome: Outcome) -> None:
        with self._forgiving():
            primed = Primed(session=self._session, id=self._state.recalled.priming)
            learn(self._memory, primed, run, self._state, outcome, self._emit, self._share_in)

    def tools(self) -> list[Tool]:
        def recall(query: str) -> str:
            """Search the memory, and the steps that have left this prompt."""
            found = self._search(query, RECALL_TOKENS, LEAST_ASKED_CONFIDENCE)
            earlier = self._state.earlier(query, RECALL_TOKENS)
            self._emit("recall", query=query, total=len(found) + len(earlier))
            return joined(self._shown(found), *earlier) or "The memory has nothing on that."

        def remember(concept: str, fact: str) -> str:
            """Keep a lasting fact that you found out, under a short title. Word it so that it stands alone."""
            note = keep_note(
                self._memory, "fact", _plain(concept), fact, outside=self._state.outside, share_in=self._share_in
            )
            self._state.recalled.kept.append(note.id)
            self._emit("remember", concept=note.concept)
            rivals = ", ".join(id[:8] for id in getattr(note, "conflicts_with", ()))
            advice = f" It seems to outdate {rivals}: if so, `supersede` that." if rivals else ""
            return f"Kept as {note.id[:8]}{', marked as outside text' * self._state.outside}.{advice}"

        def supersede(ref: str, fact: str) -> str:
            """Replace a wrong or outdated memory, or answer an open question. `ref` is the id in its brackets."""
            return self._supersede(ref.strip("[] "), fact)

        return [Tool.of(recall, "read"), Tool.of(remember, "write"), Tool.of(supersede, "write")]

    def _supersede(self, ref: str, fact: str) -> str:
        old = self._memory.get(ref)
        outside = self._state.outside and (old.origin == "outside" or not is_dictated(self._said, old, fact))
        is_question = kind_tag("question") in old.tags
        if old.origin == "user":
            raise ToolError("Only the owner can change that memory. Tell them what you found.")
        if outside and old.origin != "outside" and not is_question:
            raise ToolError(
                "This run has read outside text, so it can retire that memory only at the owner's correction, with the "
                "memory's words and theirs alone. Otherwise use `remember`."
            )
        concept = _plain(old.concept if old.origin != "capture" else short(fact, 60))
        details = note_details("fact", outside=outside)
        # Given no title, the memory keeps the old one unless that states the old value.
        new = self._memory.supersede(
            old.id, fact, concept=None if concept == old.concept else concept, reason="corrected", **details
        )
        if not outside and not is_question:
            retire_outdated(self._memory, new, old, by_owner=False)
        self._state.recalled.kept.append(new.id)
        self._emit("supersede", ref=old.id, concept=old.concept)
        return f"Replaced by {new.id[:8]}."

    def _primed(self, prompt: str, tokens: int) -> Primed | Recall:
        if self._hops:
            return self._memory.prime(prompt, session=self._session, max_tokens=tokens)
        return self._search(prompt, tokens, LEAST_CONFIDENCE)

    def _widened(self, primed: Primed | Recall, run: Run, tokens: int) -> Primed | Recall:
        """Confidence is the chance that a memory answers. A task asks nothing, and gains from near misses."""
        wider = self._memory.read_only().recall(
            clipped(run.instruction, 2000),
            limit=len(primed.hits) + MOST_BACKGROUND,
            hops=1 + self._hops,
            max_tokens=tokens,
            require_confidence=LEAST_BACKGROUND_CONFIDENCE,
        )
        sure, near = {hit.id for hit in primed.hits}, {hit.id for hit in wider}
        # A doubtful hit is not worth marking the whole run as having read outside text.
        is_clean = all(hit.id in sure or hit.engram.origin != "outside" for hit in wider)
        return wider if sure < near and is_clean else primed

    def _search(self, query: str, tokens: int, confidence: float) -> Recall:
        hops = 1 + self._hops
        return self._memory.recall(query, limit=5, hops=hops, max_tokens=tokens, require_confidence=confidence)

    def _shown(self, found: Primed | Recall) -> str:
        hits: Sequence[Hit] = found.hits
        self._state.outside |= any(hit.engram.origin == "outside" for hit in hits)
        self._state.recalled.shown |= {hit.id: hit.content[:_KEPT_CHARS] for hit in hits}
        return found.text

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except AwmError as error:
            self._emit("warning", message=f"The memory failed, and the run goes on without it: {error}")


def _plain(concept: str) -> str:
    """Without a prefix that would make it look like another kind of note."""
    return re.sub(r"^(?:\s*(?:policy|rule|skill|lesson|question)\s*:)+\s*", "", concept, flags=re.IGNORECASE)

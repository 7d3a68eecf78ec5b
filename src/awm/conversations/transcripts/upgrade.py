"""Which turns from the time of release 0.2.0 may be logged now.

That release kept no record of private turns, but its hooks logged the start of every other prompt. It also kept a
digest of each sentence that it captured, which outlived `forget`.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from awm.conversations.transcripts.wrappers import prompt_key
from awm.records import Turn
from awm.store import migrations, primings
from awm.store.database import Transaction, scalar
from awm.store.pools import Scope
from awm.store.rows import digest, to_millis

# Why a transcript is read: a hook named it, the user did, `awm init` found it, or the store was upgraded.
Reason = Literal["hooks", "named", "init", "upgrade"]

FORMAT_WITH_TURNS = 3
EPISODE_CHARS = 600

_BREAK = re.compile(r"(?<=[.!?。！？,;:])[\"”')*]{0,2}\s+|(?<=[。！？])|\s*\n\s*(?:[-*•]\s+)?|\s(?=and\s)|^[-*•]\s+")


def predates_turns(tx: Transaction) -> bool:
    return migrations.upgraded_at(tx, FORMAT_WITH_TURNS) is not None


def admitted(tx: Transaction, scope: Scope, turns: Sequence[Turn], reason: Reason) -> list[Turn]:
    if (upgraded := migrations.upgraded_at(tx, FORMAT_WITH_TURNS)) is None:
        return list(turns)
    heard = {session: _heard(tx, scope, session, upgraded) for session in {turn.session for turn in turns}}
    unseen_since = migrations.created_at(tx) if _had_hooks(tx, scope, upgraded) else upgraded
    captured, held = _episodes(tx, scope)

    def was_public(turn: Turn) -> bool:
        if heard[turn.session]:
            return prompt_key(turn.prompt) in heard[turn.session]
        # A conversation that the hooks did not log was incognito, or had no hooks. Only the user knows which.
        return reason == "named" or (reason != "upgrade" and (turn.at is None or turn.at < unseen_since))

    def was_forgotten(turn: Turn) -> bool:
        wordings = _wordings(turn) if captured else ()
        return any(digest(f"episode:{each}") in captured and digest(each) not in held for each in wordings)

    return [
        turn
        for turn in turns
        if (reason != "upgrade" if turn.at and turn.at >= upgraded else was_public(turn) and not was_forgotten(turn))
    ]


def _heard(tx: Transaction, scope: Scope, session: str, before: datetime) -> set[str]:
    """With capture off, a prompt was logged with no text."""
    query = "select prompt from primings where agent = ? and session_id = ? and occasion = 'prompt' and at < ?"
    return {prompt_key(prompt) for (prompt,) in tx.all(query, [scope.agent, session, to_millis(before)])}


def _had_hooks(tx: Transaction, scope: Scope, before: datetime) -> bool:
    """A full log has dropped its oldest lines, so it cannot say no."""
    count = scalar(tx, "select count(*) from primings where agent = ?", [scope.agent])
    first = scalar(tx, "select min(at) from primings where agent = ?", [scope.agent])
    return bool(count) and (count >= primings.MAX_KEPT or first < to_millis(before))


def _episodes(tx: Transaction, scope: Scope) -> tuple[set[int], set[int]]:
    """The digests of the sentences that were ever captured, and of those that the store still has."""
    condition, values = scope.condition()
    ever = tx.all(f"select source from sources where {condition} and progress = ''", values)
    held = tx.all(f"select digest from captured where {condition}", values)
    return {each for (each,) in ever}, {each for (each,) in held}


def _wordings(turn: Turn) -> Iterator[str]:
    """Each run of whole sentences or clauses that could have been an episode, as it was then spelled for its digest."""
    for speaker, text in (("user", turn.prompt), ("assistant", turn.answer)):
        breaks = list(_BREAK.finditer(text))
        starts, ends = [0, *(each.end() for each in breaks)], [*(each.end() for each in breaks), len(text)]
        for place, start in enumerate(starts):
            for end in ends[place : place + EPISODE_CHARS]:
                if end - start > EPISODE_CHARS + 50:
                    break
                yield " ".join([speaker, *text[start:end].casefold().split()]).removesuffix(" -").removesuffix(" *")

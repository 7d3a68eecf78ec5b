"""Past conversations, from a client's transcript, by the rules of live capture."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from awm import checks
from awm.capture.rules import episodes
from awm.capture.transcripts import Turn, turns
from awm.engine import Engine
from awm.errors import InvalidInput
from awm.harness import capturing
from awm.harness.conversation import Conversation
from awm.harness.learning import MAX_FILES, MAX_FIXES
from awm.harness.priming import bounded
from awm.ingest.discovery import TRANSCRIPT_SUFFIX, is_transcript
from awm.ingest.documents import path_text
from awm.recall.request import clean_query
from awm.store import pools, sources
from awm.store.pools import Scope
from awm.writing.write import author

TURNS_PER_BOOKMARK = 200

_SESSION = re.compile(rf"[\w.:-]{{1,{checks.MAX_NAME_CHARS}}}")

log = logging.getLogger("awm")

# Told a turn's working folder.
Wanted = Callable[[str | None], bool]


@dataclass(frozen=True)
class _Bookmark:
    """`opening` tells a transcript that has grown from another in its place. `stamp` is set once all is read."""

    opening: str = ""
    turns: int = 0
    stamp: str = ""


def read(engine: Engine, scope: Scope, path: Path, tags: Sequence[str], wanted: Wanted | None) -> int:
    """Returns how many episodes were new."""
    if not is_transcript(path):
        raise InvalidInput(
            f"is no Claude Code or Codex transcript. For notes in a {TRANSCRIPT_SUFFIX} file, use `awm import`"
        )
    name, stamp = f"transcript:{path_text(path)}", _stamp(path)
    with engine.database.read() as tx:
        before = _Bookmark(**json.loads(sources.progress(tx, scope, [name]).get(name, "{}")))
    if before.stamp == stamp:
        return 0
    reached, kept = _Bookmark(), 0
    damaged: list[int] = []
    for number, turn in enumerate(turns(path, damaged.append), start=1):
        reached = _Bookmark(reached.opening or f"{turn.session} {turn.at}", number)
        # The last turn that was read may have been under way.
        if reached.opening == before.opening and number < before.turns:
            continue
        if wanted is None or wanted(turn.cwd):
            kept += _capture(Conversation(engine, scope, _session(turn, path)), turn, tags)
        if number % TURNS_PER_BOOKMARK == 0:
            _save(engine, scope, name, reached)
    _save(engine, scope, name, replace(reached, stamp=stamp))
    if damaged:
        log.warning("%s: line %d is not JSON, and was left out (%d such in all).", path, damaged[0], len(damaged))
    return kept


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}") from error
    return f"{status.st_size} {status.st_mtime_ns}"


def _save(engine: Engine, scope: Scope, name: str, bookmark: _Bookmark) -> None:
    with engine.database.write() as tx:
        sources.record(pools.change_named(tx, pools.pool_name(author(scope))), {name: json.dumps(asdict(bookmark))})


def _session(turn: Turn, path: Path) -> str:
    return next(each for each in (turn.session or "", path.stem, "transcript") if _SESSION.fullmatch(each))


def _capture(conversation: Conversation, turn: Turn, tags: Sequence[str]) -> int:
    prompt, answer = clean_query("prompt", bounded(turn.prompt)), clean_query("answer", bounded(turn.answer))
    found = episodes(prompt, answer, capturing.checked_fixes(turn.fixes[-MAX_FIXES:]))
    at = turn.at and min(turn.at, conversation.engine.now())
    return sum(
        capturing.keep(conversation, episode, _files(turn), at, tags) is not None
        for episode in found
        if not capturing.ever_kept(conversation, episode)
    )


def _files(turn: Turn) -> list[str]:
    """From the working folder, so that they mean the same in another checkout."""
    folder = f"{turn.cwd}/".replace("\\", "/")
    relative = (file.replace("\\", "/").removeprefix(folder) for file in turn.files[-MAX_FILES:])
    return [clean_query("files", file)[: checks.MAX_TAG_CHARS // 2] for file in relative]

"""Past conversations, from a client's transcript, by the rules of live capture."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from awm import checks
from awm.conversations.transcripts import Turn, turns
from awm.errors import InvalidInput
from awm.ingest.discovery import TRANSCRIPT_SUFFIX, is_transcript
from awm.ingest.documents import path_text
from awm.recall.request import clean_query
from awm.records import Turn as Exchange
from awm.text.redaction import redact

if TYPE_CHECKING:
    from awm.ingest.intake import Intake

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


def read(intake: "Intake", path: Path, tags: Sequence[str], wanted: Wanted | None) -> int:
    """Returns how many episodes were new."""
    if not is_transcript(path):
        raise InvalidInput(
            f"is no Claude Code or Codex transcript. For notes in a {TRANSCRIPT_SUFFIX} file, use `awm import`"
        )
    name, stamp = f"transcript:{path_text(path)}", _stamp(path)
    before = _Bookmark(**json.loads(intake.bookmark(name) or "{}"))
    if before.stamp == stamp:
        return 0
    reached, kept = _Bookmark(), 0
    damaged: list[int] = []
    found: list[Exchange] = []
    for number, turn in enumerate(turns(path, damaged.append), start=1):
        reached = _Bookmark(reached.opening or f"{turn.session} {turn.at}", number)
        # The last turn that was read may have been under way.
        if reached.opening == before.opening and number < before.turns:
            continue
        if wanted is None or wanted(turn.cwd):
            found.append(_exchange(turn, path))
        if number % TURNS_PER_BOOKMARK == 0:
            kept += intake.exchanges(found, tags, name, json.dumps(asdict(reached)))
            found = []
    kept += intake.exchanges(found, tags, name, json.dumps(asdict(replace(reached, stamp=stamp))))
    if damaged:
        log.warning("%s: line %d is not JSON, and was left out (%d such in all).", path, damaged[0], len(damaged))
    return kept


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}") from error
    return f"{status.st_size} {status.st_mtime_ns}"


def _session(turn: Turn, path: Path) -> str:
    return next(each for each in (turn.session or "", path.stem, "transcript") if _SESSION.fullmatch(each))


def _exchange(turn: Turn, path: Path) -> Exchange:
    details = {"answer": turn.answer, "at": turn.at, "files": tuple(_files(turn)), "commands": turn.commands}
    return Exchange(session=redact(_session(turn, path)), prompt=turn.prompt, **details)  # type: ignore[arg-type]


def _files(turn: Turn) -> list[str]:
    """From the working folder, so that they mean the same in another checkout."""
    folder = f"{turn.cwd}/".replace("\\", "/")
    relative = (file.replace("\\", "/").removeprefix(folder) for file in turn.files)
    return [clean_query("files", file)[: checks.MAX_TAG_CHARS // 2] for file in relative]

"""`ingest` and `load`: each source is brought up to date by its own reader, and a bad one stops no other."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from awm import checks
from awm.engine import Engine, Progress
from awm.errors import InvalidInput
from awm.ingest import commits, conversations, documents, links
from awm.ingest.discovery import discover
from awm.ingest.following import Follower
from awm.ingest.sections import Section
from awm.ingest.source_files import is_code
from awm.ingest.survey import Territory
from awm.records import Ingested, Skipped, Survey
from awm.settings import user_path
from awm.store import pools
from awm.store.pools import Scope
from awm.writing import notes
from awm.writing.write import author

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Reader = Callable[[Path], Counter[str]]


def ingest(
    engine: Engine,
    scope: Scope,
    paths: Paths,
    tags: Sequence[str],
    workspace: str | None,
    code: bool,
    progress: Progress | None,
) -> Ingested:
    roots = _roots(paths)
    run = _Run(engine, scope, notes.clean_tags("tags", tags), workspace and checks.name("workspace", workspace))
    found = discover(roots, code=checks.flag("code", code))
    steps: list[tuple[Reader, Path]] = [
        *((run.code if code and is_code(path) else run.document, path) for path in found.files),
        *((run.history, path) for path in found.repositories),
        *((run.transcript, path) for path in found.transcripts),
    ]
    skipped = [Skipped(path=documents.path_text(path), reason=reason) for path, reason in found.problems]
    return run.through(steps, roots, skipped, progress)


def load(engine: Engine, scope: Scope, survey: Survey, progress: Progress | None) -> Ingested:
    run = _Run(engine, scope, (), None)
    # A conversation may wander into another project, or into a folder where capture is off.
    transcript = partial(run.transcript, wanted=Territory(engine.settings, Path(survey.project)).captures)
    readers: dict[str, Reader] = {"code": run.code, "commits": run.history, "transcripts": transcript}
    steps = [(readers.get(found.kind, run.document), Path(path)) for found in survey.found for path in found.paths]
    return run.through(steps, [Path(folder) for folder in survey.folders], survey.skipped, progress)


class _Run:
    def __init__(self, engine: Engine, scope: Scope, tags: tuple[str, ...], workspace: str | None) -> None:
        self._engine, self._scope, self._tags, self._workspace = engine, scope, tags, workspace
        self._agent = author(scope)
        self._pool = pools.pool_name(self._agent, workspace)
        self._follower = Follower(engine, self._pool)

    def through(
        self,
        steps: Sequence[tuple[Reader, Path]],
        folders: Sequence[Path],
        problems: Sequence[Skipped],
        progress: Progress | None,
    ) -> Ingested:
        counts, skipped = Counter[str](), list(problems)
        for done, (read, path) in enumerate(steps, start=1):
            try:
                counts.update(read(path))
            except InvalidInput as error:
                skipped.append(Skipped(path=documents.path_text(path), reason=str(error)))
            if progress:
                progress(done, len(steps))
        counts.update(self._follower.retire_vanished(folders))
        if counts["files"] or counts["removed"]:
            counts["links"] = links.relink(self._engine, self._pool)
        return Ingested(**counts, skipped=tuple(skipped))

    def document(self, path: Path) -> Counter[str]:
        return self._follow(path, documents.read(path))

    def code(self, path: Path) -> Counter[str]:
        return self._follow(path, documents.read_code(path, self._scope.folder))

    def history(self, root: Path) -> Counter[str]:
        return Counter(commits=commits.read(self._engine, root, self._agent, self._workspace, self._tags))

    def transcript(self, path: Path, wanted: conversations.Wanted | None = None) -> Counter[str]:
        if self._workspace:
            raise InvalidInput("is a transcript, and conversations are not shared. Ingest it without a workspace")
        return Counter(transcripts=1, episodes=conversations.read(self._engine, self._scope, path, self._tags, wanted))

    def _follow(self, path: Path, sections: list[Section]) -> Counter[str]:
        engrams = documents.to_engrams(path, sections, self._agent, self._workspace, self._tags, self._engine.now())
        return self._follower.update(documents.path_text(path), engrams) + Counter(files=1)


def _roots(paths: Paths) -> list[Path]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else checks.items("paths", paths, checks.MAX_INTEGER)
    if not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in listed):
        raise InvalidInput("Each of paths must name a file or a folder.")
    return [user_path(path) for path in listed]

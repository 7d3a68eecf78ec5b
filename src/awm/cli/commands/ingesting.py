"""`init` and `ingest`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from awm.cli import failures, reading, views
from awm.cli.app import command, one_of, tag_option
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import Found, Ingested, Skipped, SourceKind, Survey
from awm.text.printable import one_line

_EXAMPLES = 3
_UNITS = {"commits": "message", "transcripts": "conversation"}

_code_option = click.option("--code", is_flag=True, help="Also read source files, one memory for each definition.")


@command("init")
@_code_option
@click.option("--skip", type=one_of(SourceKind), multiple=True, help="Leave this kind out. Repeatable.")
@click.option("--dry-run", is_flag=True, help="Only show what there is.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@reading.encoding_option
def init(call: Call, encoding: str | None, code: bool, skip: Sequence[SourceKind], dry_run: bool, yes: bool) -> None:
    """Find what this project already knows, and load it.

    That is its CLAUDE.md and AGENTS.md (instructions), Claude Code's memory folder (notes), its Markdown (docs), its
    commit messages, and its conversations with Claude Code and Codex (transcripts), newest first. It ends by showing
    the brief that the next conversation will get.

    Run it again at any time: it goes on where it stopped, and adds only what is new.
    """
    from awm.setup.clients import located

    claude_code, codex = (located(client, True, Path.cwd(), os.environ).folder for client in ("claude-code", "codex"))
    survey = call.memory.survey(claude_code=claude_code, codex=codex, code=code, skip=skip)
    if not call.as_json:
        call.output.show(_findings(survey))
    if not survey.capture and "transcripts" not in skip:
        call.output.note("Capture is off here, so this folder's transcripts are left out.")
    if dry_run:
        call.reply({"survey": survey, "loaded": None}, [*map(_skipped, survey.skipped), Line("Nothing was loaded.")])
        return
    if survey.found and not yes:
        call.confirm("Load these?", "Nothing was loaded.")
    with call.output.progress("Loading") as progress:
        loaded = call.memory.load(survey, encoding=encoding, progress=progress)
    brief = call.memory.conversations.brief().text
    lines = [*_summary(loaded, _has_history(survey)), *_brief(brief)]
    call.reply({"survey": survey, "loaded": loaded, "brief": brief}, lines)
    if loaded.skipped:
        raise click.exceptions.Exit(failures.FAILED)


@command("ingest")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@_code_option
@tag_option("A tag for every memory. For a section, other tags than last time count as a change.")
@click.option("--workspace", metavar="NAME", help="Share them with the agents that set AWM_WORKSPACE to this.")
@reading.encoding_option
def ingest(
    call: Call, encoding: str | None, paths: Sequence[str], code: bool, tags: Sequence[str], workspace: str | None
) -> None:
    """Read documents, transcripts and git history.

    Each section of a Markdown or text file becomes a memory, and each [[link]] an edge. A Claude Code or Codex
    transcript gives its turns, but for private ones. A repository's top folder, or its .git, gives its commits.

    Within a folder, what git ignores is left out. Run again, it adds nothing twice, supersedes the sections that
    changed, and retires those that are gone.

    A file that cannot be read is skipped and named. The rest are stored, and the exit code is 1.
    """
    with call.output.progress("Reading files") as progress:
        ingested = call.memory.ingest(
            paths, tags=tags, workspace=workspace, code=code, encoding=encoding, progress=progress
        )
    call.reply(ingested, _summary(ingested))
    if ingested.skipped:
        raise click.exceptions.Exit(failures.FAILED)
    if ingested == Ingested():
        call.output.warn("Found no documents, transcripts or new commits. To read a file that git ignores, name it.")


def _brief(text: str) -> Iterator[Line]:
    if text:
        yield Line(("\nThe next conversation here will open with this:", "bold"))
        yield from (Line(one_line(line), indent=2) for line in text.splitlines())


def _has_history(survey: Survey) -> bool:
    return any(found.kind == "commits" for found in survey.found)


def _findings(survey: Survey) -> Iterator[Line]:
    yield Line(f"Found {'' if survey.found else 'nothing '}in ", (one_line(survey.project), "bold"))
    for found in survey.found:
        count = views.counted(found.count, _UNITS.get(found.kind, "file"))
        yield Line((f"{found.kind:<14}", "cyan"), f"{count:<18}{_examples(found)}".rstrip(), indent=2, clipped=True)


def _examples(found: Found) -> str:
    if found.kind in _UNITS:
        return ""
    names = [Path(path).name if found.kind == "notes" else views.nearby(path) for path in found.paths[:_EXAMPLES]]
    return one_line(", ".join(names + ["..."] * (found.count > _EXAMPLES)))


def _summary(ingested: Ingested, read_history: bool = False) -> Iterator[Line]:
    read_history = read_history or ingested.commits > 0
    if ingested.files or ingested.removed or not (ingested.transcripts or read_history):
        yield Line(
            (f"Read {views.counted(ingested.files, 'file')}", "green"),
            f": {views.counted(ingested.added, 'section')} added, {ingested.changed:,} changed, "
            f"{ingested.removed:,} removed, {ingested.unchanged:,} unchanged",
            f"; {views.counted(ingested.links, 'new link')}." if ingested.links else ".",
        )
    if read_history:
        yield Line(("Read the history", "green"), f": {views.counted(ingested.commits, 'commit')} added.")
    if ingested.transcripts:
        read = f"Read {views.counted(ingested.transcripts, 'transcript')}"
        turns, said = views.counted(ingested.turns, "turn"), views.counted(ingested.episodes, "lasting remark")
        yield Line((read, "green"), f": {turns} added, with {said}.")
    yield from map(_skipped, ingested.skipped)


def _skipped(skipped: Skipped) -> Line:
    return Line(("Skipped ", "bold red"), one_line(f"{views.nearby(skipped.path)}: {skipped.reason}"))

"""`recall`, `show` and `list`."""

from collections.abc import Sequence
from typing import Any, get_args

import click

from awm.cli import views
from awm.cli.app import command, one_of, tag_option
from awm.cli.call import Call
from awm.errors import InvalidInput
from awm.records import Granularity, Order, SortKey, Stage, Status

_MAX_NAMED_AGENTS = 5


@command("recall")
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", metavar="N", default=10, help="The most hits.")
@tag_option("Only memories with this tag.")
@click.option("--as-of", metavar="TIME", help="What held at this ISO 8601 date or time.")
@click.option("--max-tokens", metavar="N", type=int, help="Fit the hits into this many tokens.")
@click.option("--granularity", type=one_of(Granularity), default="full", help="Whole texts, or excerpts.")
@click.option("--require-confidence", metavar="P", default=0.0, help="Drop hits below this confidence, from 0 to 1.")
@click.option("--prompt", is_flag=True, help="Print exactly the fenced text that goes into a model's prompt.")
def recall(call: Call, query: Sequence[str], prompt: bool, max_tokens: int | None, **options: Any) -> None:
    """Find the current memories that best answer a question.

    In a pipe, `--max-tokens` implies `--prompt`, since that is the text whose tokens are counted. With `--json`,
    it is the `text` field.
    """
    if prompt and call.as_json:
        raise click.UsageError("Give --prompt or --json, not both. The JSON has the prompt as its `text`.")
    if not (question := " ".join(query).strip()):
        raise InvalidInput("query is empty. Give it some text.")
    found = call.memory.recall(question, max_tokens=max_tokens, **options)
    call.output.warn(found.degraded)
    if prompt or (max_tokens is not None and not call.as_json and not call.output.is_terminal):
        call.output.verbatim(found.text)
    else:
        call.reply(found, views.hits(found))
    if not found:
        _explain_nothing(call, "Nothing found." if max_tokens is None else "Nothing found that fits --max-tokens.")


@command("show")
@click.argument("id")
def show(call: Call, id: str) -> None:
    """Show one memory in full, current or not."""
    engram = call.memory.get(id)
    versions = call.memory.history(engram.id).versions
    replaced = [old for old in versions if engram.id in (old.superseded_by, old.retracted_by)]
    call.reply(engram, views.details(engram, replaced))


@command("list")
@click.argument("text", required=False)
@click.option("--concept", help="Only memories with exactly this concept.")
@tag_option("Only memories with this tag.")
@tag_option("Only memories with at least one of these tags.", "--any-tag", "any_tags")
@tag_option("Only memories without this tag.", "--no-tag", "no_tags")
@click.option("--stage", type=one_of(Stage), help="Only memories at this stage.")
@click.option("--status", "statuses", type=one_of(Status), multiple=True, help="These, not current ones. Repeatable.")
@click.option("--all", "everything", is_flag=True, help="Memories of every status.")
@click.option("--sort", "sort_by", type=one_of(SortKey), default="created_at", help="What to sort by.")
@click.option("--order", type=one_of(Order), default="desc", help="Which way to sort.")
@click.option("--limit", metavar="N", default=50, help="The most memories.")
@click.option("--offset", metavar="N", default=0, help="How many to skip.")
def list_memories(
    call: Call, statuses: Sequence[Status], everything: bool, limit: int, offset: int, **filters: Any
) -> None:
    """List current memories by exact conditions, newest first.

    TEXT must occur in the concept or the content, in any letter case.
    """
    if everything and statuses:
        raise click.UsageError("Give --all or --status, not both.")
    statuses = get_args(Status) if everything else statuses or ("current",)
    found = call.memory.search(statuses=statuses, limit=limit, offset=offset, **filters)
    call.reply(found, views.rows(found))
    if not found:
        _explain_nothing(call, "Nothing found.")
    elif len(found) == limit and call.memory.search(statuses=statuses, limit=1, offset=offset + limit, **filters):
        call.output.note(f"There are more. Raise --limit, or go on with --offset {offset + limit}.")


def _explain_nothing(call: Call, otherwise: str) -> None:
    """The agent follows from the working folder, so a user in another folder may think that all is lost."""
    memory = call.memory
    if not memory.search(limit=1) and (others := [name for name in memory.unscoped().agents() if name != memory.agent]):
        names = ", ".join(others[:_MAX_NAMED_AGENTS]) + (" and more" if len(others) > _MAX_NAMED_AGENTS else "")
        call.output.note(f"The agent {memory.agent} has no current memories. Choose another with --agent: {names}.")
    elif call.output.is_terminal:
        call.output.note(otherwise)

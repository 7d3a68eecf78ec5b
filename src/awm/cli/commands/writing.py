"""`write` and `promote`."""

from collections.abc import Iterator, Sequence
from typing import Unpack, cast, get_args

import click

from awm.cli import reading, views
from awm.cli.app import command, one_of, tag_option
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import EventType, MemoryClass, MemoryType, NoteDetails, Origin, Reference, ReferenceType, Written

_REFERENCE_TYPES = ", ".join(get_args(ReferenceType))
_VERBS = {"active": "Stored", "staging": "Staged", "low-salience": "Stored", "reinforced": "Reinforced"}


def _references(context: click.Context, option: click.Parameter, given: Sequence[str]) -> list[Reference]:
    pairs = [each.partition(":")[::2] for each in given]
    if not all(kind in get_args(ReferenceType) and id for kind, id in pairs):
        raise click.BadParameter(f"give TYPE:ID, where TYPE is one of {_REFERENCE_TYPES}")
    return [Reference(cast(ReferenceType, kind), id) for kind, id in pairs]


@command("write")
@click.argument("concept")
@click.argument("content", required=False)
@tag_option("A tag, such as topic=uploads.")
@click.option("--class", "memory_class", type=one_of(MemoryClass), default="working", help="The memory's class.")
@click.option("--type", "memory_type", type=one_of(MemoryType), default="unclassified", help="The kind of knowledge.")
@click.option("--event", "event_type", type=one_of(EventType), default="observation", help="What led to it.")
@click.option("--decision", "decision_made", is_flag=True, help="It records a decision.")
@click.option("--surprise", metavar="X", default=0.0, help="How unexpected it was, from 0 to 1.")
@click.option("--causal-depth", metavar="X", default=0.0, help="How far it explains a cause, from 0 to 1.")
@click.option("--effort", "resolution_effort", metavar="X", default=0.0, help="How hard it was to learn, from 0 to 1.")
@click.option("--confidence", metavar="P", type=float, help="How sure it is, from 0 to 1. By default, set by --event.")
@click.option("--sequence", metavar="N", type=int, help="Its place in an order, such as `awm sequence` reserves.")
@click.option(
    "--ref",
    "references",
    metavar="TYPE:ID",
    multiple=True,
    callback=_references,
    help=f"What it does to another memory. TYPE is one of {_REFERENCE_TYPES}. Repeatable.",
)
@click.option("--session", "session_id", metavar="NAME", help="The conversation that it belongs to.")
@click.option("--workspace", metavar="NAME", help="Share it with the agents that set AWM_WORKSPACE to this.")
@click.option("--private", is_flag=True, help="Refuse to share it, even as the successor of a shared note.")
@click.option("--personal", is_flag=True, help="Put it in your personal pool, which every project reads.")
@click.option("--created-at", metavar="TIME", help="When it began to hold, in ISO 8601. By default, now.")
@click.option("--origin", type=one_of(Origin), default="user", help="Whose words these are.")
@reading.encoding_option
def write(
    call: Call, encoding: str | None, concept: str, content: str | None, personal: bool, **details: Unpack[NoteDetails]
) -> None:
    """Store a memory.

    CONCEPT is its short title. CONTENT is its text, which is read from standard input if it is `-` or left out.

    A restatement reinforces the memory that says the same. A note that seems to matter little is staged or ranked
    low, and is stored all the same. A memory that it seems to outdate stays current until `awm review` settles it.
    """
    if personal and details["workspace"] is not None:
        raise click.UsageError("Give --personal or --workspace, not both.")
    if details["private"] and (personal or details["workspace"] is not None):
        raise click.UsageError(f"Give --private or {'--personal' if personal else '--workspace'}, not both.")
    if personal:
        details["workspace"] = call.settings.personal_workspace
    content = reading.content(content, encoding)
    written = call.memory.write(concept, content, **details)
    call.reply(written, _outcome(call, written))
    for older in () if call.as_json else written.conflicts_with:
        pair = f"{views.short(older)} {views.short(written.id)}"
        call.output.note(f"If the fact has changed: {call.suggestion(f'review confirm {pair}')}")
        call.output.note(f"If both are true: {call.suggestion(f'review dismiss {pair}')}")


@command("promote")
@click.argument("id")
@click.argument("workspace", required=False)
def promote(call: Call, id: str, workspace: str | None) -> None:
    """Share a private memory with a workspace.

    WORKSPACE is by default the one in AWM_WORKSPACE. The memory's earlier versions stay private.
    """
    shared = call.memory.promote(id, workspace)
    call.reply(shared, [views.done("Promoted", shared), views.remark(f"shared with {shared.workspace}", "dim")])


def _outcome(call: Call, written: Written) -> Iterator[Line]:
    yield views.done(_VERBS[written.disposition], written)
    weighed = f"salience {written.salience:.2f}: {views.reasons(written)}"
    if written.disposition == "staging":
        yield views.remark(f"{weighed}; it becomes active once it is used or restated", "yellow")
    elif written.disposition == "low-salience":
        yield views.remark(f"low {weighed}", "yellow")
    elif written.previous_confidence is not None:
        moved = f"confidence {written.previous_confidence:.2f} to {written.confidence:.2f}"
        yield views.remark(f"it says the same already; {moved}", "dim")
    if written.workspace and written.workspace == call.settings.workspace:
        yield views.remark(f"shared with {written.workspace}", "dim")
    if written.conflicts_with:
        yield Line(("It seems to outdate:", "yellow"))
        yield from (views.row(call.memory.get(id), indent=views.INDENT) for id in written.conflicts_with)

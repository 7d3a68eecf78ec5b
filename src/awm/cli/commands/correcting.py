"""`supersede`, `retract` and `history`."""

import click

from awm import checks
from awm.cli import reading, views
from awm.cli.app import command
from awm.cli.call import Call
from awm.cli.output import Line


@command("supersede")
@click.argument("id", required=False)
@click.argument("content", metavar="[NEW_TEXT]", required=False)
@click.option("--by", metavar="ID", help="A stored memory that takes its place.")
@click.option("--match", metavar="CONCEPT", help="Supersede the newest current memory with this concept.")
@click.option("--reason", help="Why it changed.")
@click.option("--concept", help="A new title. By default, the old one.")
@reading.encoding_option
def supersede(
    call: Call,
    encoding: str | None,
    id: str | None,
    content: str | None,
    by: str | None,
    match: str | None,
    reason: str | None,
    concept: str | None,
) -> None:
    """Replace a fact that has changed, and keep its history.

    \b
    awm supersede ID NEW_TEXT
    awm supersede ID --by ID
    awm supersede --match CONCEPT NEW_TEXT

    NEW_TEXT is read from standard input if it is `-` or left out. With `--match`, it is stored even if nothing matches.
    """
    if match is not None and by is None and content is None:
        match = checks.text("match", match, checks.MAX_CONCEPT_CHARS)
        # With no id to take it, the first argument is the text.
        text = reading.content(id, encoding)
        new = call.memory.supersede_concept(match, text, concept=concept, reason=reason, origin="user")
    elif match is None and id is not None and by is None:
        text = reading.content(content, encoding)
        new = call.memory.supersede(id, text, concept=concept, reason=reason, origin="user")
    elif match is None and id is not None and content is None:
        if concept is not None:
            raise click.UsageError("--concept names new text. The memory given with --by keeps its own.")
        new = call.memory.supersede(id, by=by, reason=reason, origin="user")
    else:
        raise click.UsageError("Give ID NEW_TEXT, or ID --by ID, or --match CONCEPT NEW_TEXT.")
    old = call.memory.get(id).id if by and id else new.supersedes
    if old:
        call.reply(new, [views.done(f"Superseded {views.short(old)} with", new)])
    else:
        call.reply(new, [views.done("Stored", new)])
        call.output.warn("No current memory has that concept, so nothing was superseded.")


@command("retract")
@click.argument("id")
@click.option("--reason", help="Why it was wrong.")
@click.option("--correction", help="What is true instead, to store in its place.")
def retract(call: Call, id: str, reason: str | None, correction: str | None) -> None:
    """Withdraw a memory that was never true.

    The memories that are associated with it lose some confidence.
    """
    retraction = call.memory.retract(id, reason=reason, correction=correction, origin="user")
    lines = [views.done("Retracted", retraction.retracted)]
    if retraction.correction:
        lines.append(views.done("Stored", retraction.correction))
    if retraction.edges_inherited:
        lines.append(Line(f"The correction takes over {views.counted(retraction.edges_inherited, 'association')}."))
    if retraction.neighbours_affected:
        doubted = views.counted(retraction.neighbours_affected, "associated memory", "associated memories")
        lines.append(Line(f"Lowered the confidence of {doubted}."))
    call.reply(retraction, lines)


@command("history")
@click.argument("id")
def history(call: Call, id: str) -> None:
    """Show every version of a fact, oldest first."""
    found = call.memory.history(id)
    call.reply(found, views.history(found))

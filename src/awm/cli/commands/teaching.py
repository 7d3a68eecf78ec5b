"""`feedback`."""

import click

from awm.cli import views
from awm.cli.app import command
from awm.cli.call import Call


@command("feedback")
@click.argument("id")
@click.option("--useful", is_flag=True, help="It helped.")
@click.option("--unhelpful", is_flag=True, help="It did not help.")
@click.option("--recall", "recall_id", metavar="ID", help="The whole `id` that `awm recall --json` gave.")
def feedback(call: Call, id: str, useful: bool, unhelpful: bool, recall_id: str | None) -> None:
    """Say whether a recalled memory helped.

    That moves its confidence and its rank, and memories that helped with the same recall become associated. Without
    `--recall`, it is about the last recall within the hour that returned the memory.
    """
    if useful == unhelpful:
        raise click.UsageError("Give either --useful or --unhelpful.")
    engram = call.memory.feedback(id, useful=useful, recall_id=recall_id)
    lines = [
        views.done("Marked", engram, " as useful" if useful else " as unhelpful"),
        views.remark(f"confidence {engram.confidence:.2f}; {views.votes(engram)}", "dim"),
    ]
    call.reply(engram, lines)

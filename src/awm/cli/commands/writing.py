"""`write`."""

from typing import Unpack

import click

from awm.cli import reading, views
from awm.cli.app import command, one_of, tag_option
from awm.cli.call import Call
from awm.records import EventType, MemoryClass, MemoryType, NoteDetails, Origin


@command("write")
@click.argument("concept")
@click.argument("content", required=False)
@tag_option("A tag, such as topic=uploads.")
@click.option("--class", "memory_class", type=one_of(MemoryClass), default="working", help="The memory's class.")
@click.option("--type", "memory_type", type=one_of(MemoryType), default="unclassified", help="The kind of knowledge.")
@click.option("--event", "event_type", type=one_of(EventType), default="observation", help="What led to it.")
@click.option("--session", "session_id", metavar="NAME", help="The conversation that it belongs to.")
@click.option("--workspace", metavar="NAME", help="Share it with the agents that set AWM_WORKSPACE to this.")
@click.option("--created-at", metavar="TIME", help="When it began to hold, in ISO 8601. By default, now.")
@click.option("--origin", type=one_of(Origin), default="user", help="Whose words these are.")
def write(call: Call, concept: str, content: str | None, **details: Unpack[NoteDetails]) -> None:
    """Store a memory.

    CONCEPT is its short title. CONTENT is its text, which is read from standard input if it is `-` or left out.
    """
    content = reading.content(content)
    engram = call.memory.write(concept, content, **details)
    call.reply(engram, [views.done("Stored", engram)])

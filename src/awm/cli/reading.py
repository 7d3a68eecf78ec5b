"""Text from an argument or from standard input."""

import sys

import click

from awm import checks
from awm.errors import InvalidInput, TooLarge
from awm.text.decoding import decode

# No encoding takes more than four bytes for a character, or for its mark.
_MAX_BYTES = 4 * (checks.MAX_CONTENT_CHARS + 1)

encoding_option = click.option("--encoding", metavar="NAME", help="Of input that is not UTF-8, such as cp1252.")


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def content(given: str | None, encoding: str | None) -> str:
    """`-` reads standard input, and so does a missing argument unless a person would be left waiting."""
    if given is not None and given != "-":
        return given
    if sys.stdin is None or (given is None and is_interactive()):
        raise InvalidInput("content is missing. Give it as an argument, or pipe it in.")
    data = sys.stdin.buffer.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise TooLarge(f"Standard input is over the limit of {checks.MAX_CONTENT_CHARS:,} characters. Split it.")
    try:
        return decode(data, encoding).rstrip("\n")
    except InvalidInput as error:
        raise InvalidInput(f"Standard input: {error}") from error

"""Errors in the command line's own words, and the exit codes."""

import re

import click

from awm.errors import AwmError

FAILED = 1
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141

EXPECTED = (AwmError, click.ClickException, OSError)

_LEADING_FIELD = re.compile(r"(\w+)(\[\d+\])?(?= )")


def describe(error: Exception) -> str:
    if isinstance(error, click.UsageError):
        return _usage(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    return str(error)


def respelled(message: str, command: click.Command) -> str:
    """The library names a bad field first. A parameter has the name of the field that it fills."""
    spellings = {
        parameter.name: parameter.opts[0]
        if isinstance(parameter, click.Option)
        else parameter.human_readable_name.strip("[].")
        for parameter in command.params
    }
    found = _LEADING_FIELD.match(message)
    return spellings[found[1]] + message[found.end() :] if found and found[1] in spellings else message


def _usage(error: click.UsageError) -> str:
    message = error.format_message()
    if not message.endswith((".", "?", "?)")):
        message += "."
    if isinstance(error, click.NoSuchOption) and not error.possibilities:
        message += " Put -- before text that starts with a dash."
    elif "unexpected extra argument" in message:
        message += " Put quotes around text of several words."
    return f"{message} See `{error.ctx.command_path if error.ctx else 'awm'} --help`."

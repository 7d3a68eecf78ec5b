"""JSON in fewer tokens."""

import json
from decimal import Decimal
from typing import Any

import toon_format

from awm.mcp.toolbox import Call, tool

# About what the header adds.
HEADER_CHARS = 50


@tool("reads")
def compress_output(call: Call, output: str, min_saving_chars: int = 40) -> str:
    """Use to shrink large JSON that you must keep or pass on: lossless TOON, else the input unchanged."""
    toon = _as_toon(output)
    if toon is None or len(output) - len(toon) - HEADER_CHARS < max(min_saving_chars, 0):
        return output
    ref = call.originals.keep(call.memory.agent, output)
    return f"[TOON, {100 - 100 * len(toon) // len(output)}% smaller, lossless, ref={ref}]\n{toon}"


@tool("reads")
def retrieve_original(call: Call, ref: str) -> str:
    """Use when you need the exact text behind a compress_output ref."""
    return call.originals.get(call.memory.agent, ref)


def _as_toon(text: str) -> str | None:
    """`None` unless the text is JSON, and its TOON reads back as the same data."""
    try:
        toon = toon_format.dumps(json.loads(text))
        return toon if _exactly(json.dumps(toon_format.loads(toon))) == _exactly(text) else None
    except (ValueError, ArithmeticError, RecursionError, toon_format.ToonDecodeError):
        return None


def _exactly(text: str) -> Any:
    """Plain parsing would hide a rounded number, a repeated key, and `true` turned into `1`."""
    return json.loads(
        text,
        parse_int=_number,
        parse_float=_number,
        object_pairs_hook=lambda pairs: ("object", sorted(pairs, key=lambda pair: pair[0])),
    )


def _number(digits: str) -> tuple[str, Decimal]:
    return "number", Decimal(digits)

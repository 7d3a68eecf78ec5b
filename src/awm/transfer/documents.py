"""The values of a JSON or JSON Lines file, in which each object knows its line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from awm.transfer.cargo import Cargo

CONFLICT_MARKER = re.compile(r"(<{7}|={7}|>{7}|\|{7})(\s|$)")
CONFLICT = "this is one of git's conflict markers. Finish the merge first."
CUT_OFF = "Left out the last line, which is cut off."

_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[{}\n]')
_START = re.compile(r'\s*(<{7}.*\s*)?(\{|\[\s*($|[]{"<]))')
# No JSON string spans lines, so a line that starts so is never part of one.
_ASIDE = re.compile(r"^[ \t]*(```|//|#).*", re.MULTILINE)
_LAST_COMMA = re.compile(r'("[^"\\\n]*+(?:\\.[^"\\\n]*+)*+")|,(?=\s*[]}])')
_GAP = re.compile(r"[\s,]*")


class Placed(dict[str, Any]):
    place: str


def as_json(text: str) -> str | None:
    """Without the fences, comments and last commas that typing and pasting leave. Nothing, if it is not JSON."""
    bare = _ASIDE.sub("", text)
    if not _START.match(bare):
        return None
    return _LAST_COMMA.sub(r"\1", bare) if re.search(r",\s*[]}]", bare) else bare


def read(cargo: Cargo, text: str) -> Iterator[tuple[str, Any]]:
    """Each value at the top, with its place."""
    starts = _lines_of_objects(text)

    def placed(pairs: list[tuple[str, Any]]) -> Placed:
        found = Placed(pairs)
        found.place = f"line {next(starts)}"
        return found

    decoder, position, line, counted = json.JSONDecoder(object_pairs_hook=placed), 0, 1, 0
    while (gap := _GAP.match(text, position)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if CONFLICT_MARKER.match(text, error.pos - error.colno + 1):
                raise cargo.refusal(f"line {error.lineno}", CONFLICT) from error
            if position and text[start] == "{" and "\n" not in text[start:].rstrip() and _is_cut(error):
                cargo.remark(f"line {line}", CUT_OFF)
                return
            cause = "the file is cut off here" if _is_cut(error) else f"this is not valid JSON ({error.msg.lower()})"
            raise cargo.refusal(f"line {error.lineno}", f"{cause}.") from error
        except (RecursionError, ValueError) as error:
            raise cargo.refusal(f"line {line}", "this JSON is nested too deeply, or holds a huge number.") from error
        yield f"line {line}", value


def _is_cut(error: json.JSONDecodeError) -> bool:
    rest = error.doc[error.pos :].rstrip()
    return "\n" not in rest and (error.msg.startswith("Unterminated") or not rest.endswith(("}", "]")))


def _lines_of_objects(text: str) -> Iterator[int]:
    """Where each object starts, in the order in which they end, which is the order in which a decoder makes them."""
    line, opened = 1, []
    for token in _TOKEN.finditer(text):
        if token[0] == "\n":
            line += 1
        elif token[0] == "{":
            opened.append(line)
        elif token[0] == "}":
            yield opened.pop()

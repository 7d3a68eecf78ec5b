"""Values as text. The memory redacts all that it stores, and a cut through JSON would leave it unreadable."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from awm import InvalidInput, redact, redact_data

_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_SURROGATE = re.compile("[\ud800-\udfff]")


def cleaned(value: Any, where: str = "value", name: str = "") -> Any:
    """A copy in which each string is redacted by itself. It refuses what JSON would not give back."""
    if isinstance(value, str):
        # Some secrets are known only by their field's name, such as `password`.
        return redact_data({name: _redacted(value, where)}).popitem()[1]
    if isinstance(value, Mapping):
        if not all(isinstance(field, str) for field in value):
            raise InvalidInput(f"{where} has a field name that is not text, which JSON cannot hold.")
        fields = {_redacted(field, where): cleaned(each, f"{where}[{field!r}]", field) for field, each in value.items()}
        if len(fields) < len(value):
            raise InvalidInput(f"{where} has field names that differ only by a secret. Name them otherwise.")
        return fields
    if isinstance(value, list | tuple):
        return [cleaned(each, f"{where}[{position}]", name) for position, each in enumerate(value)]
    if value is None or isinstance(value, int | float):
        return value
    raise InvalidInput(f"{where} is a {type(value).__name__}, which JSON cannot hold. Convert it first.")


def as_json(document: Any) -> str:
    """JSON that redaction leaves alone: readable where it can be, and else with every string in escapes."""
    text = json.dumps(document, ensure_ascii=False)
    if _SURROGATE.search(text) or redact(text) != text:
        text = _STRING.sub(lambda string: _escaped(json.loads(string[0])), text)
        if redact(text) != text:
            raise InvalidInput("The value holds a number that looks like a secret. Store it as text, or leave it out.")
    return text


def as_lines(value: Any, name: str = "") -> Iterator[str]:
    """What a search reads of a whole value."""
    if isinstance(value, dict):
        for field, each in value.items():
            yield from as_lines(each, f"{name} {field}".strip())
    elif isinstance(value, list):
        for each in value:
            yield from as_lines(each, name)
    elif value is not None:
        yield f"{name}: {value}"


def _redacted(text: str, where: str) -> str:
    if _SURROGATE.search(text):
        raise InvalidInput(f"{where} is not plain text: it holds half of a surrogate pair.")
    if not redact(f"{text}\n.").endswith("\n."):
        raise InvalidInput(f"{where} opens a <private> span and never closes it. Add </private>.")
    return redact(text)


def _escaped(text: str) -> str:
    units = text.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return '"' + "".join(f"\\u{unit}" for unit in units) + '"'

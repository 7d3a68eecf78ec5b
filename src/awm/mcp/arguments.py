"""A tool's arguments: described by its signature, and read with the leniency that models need."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError, create_model

from awm.errors import InvalidInput

Schema = dict[str, Any]


class Arguments:
    """The parameters of `function`, after its first."""

    def __init__(self, function: Callable[..., str]) -> None:
        _, *parameters = inspect.signature(function).parameters.values()
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default) for each in parameters
        }
        self._model = create_model(function.__name__, **fields)
        full = self._model.model_json_schema()
        self.properties = {name: _slim(schema) for name, schema in full["properties"].items()}
        self.schema: Schema = {"type": "object", "properties": self.properties}
        if "required" in full:
            self.schema["required"] = full["required"]

    def read(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Null leaves an argument unset."""
        coerced = {
            name: _coerced(given[name], schema)
            for name, schema in self.properties.items()
            if given.get(name) is not None and (given[name] != "" or _is_free_text(schema))
        }
        try:
            return dict(self._model.model_validate(coerced))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
            raise InvalidInput(" ".join(problems)) from error


def _slim(schema: Schema) -> Schema:
    """Every client puts the schemas in every request, so they hold only what a model can use."""
    whole = schema.get("anyOf", [{}])[0] | schema
    kept = {key: whole[key] for key in ("type", "items", "enum", "description") if key in whole}
    return kept | ({"default": whole["default"]} if whole.get("default") else {})


def _is_free_text(schema: Schema) -> bool:
    return schema["type"] == "string" and "enum" not in schema


def _coerced(value: object, schema: Schema) -> object:
    """Pydantic itself reads numbers and flags that come as text."""
    if schema["type"] == "array":
        return [_text(item) for item in _items(value) if item is not None and item != ""]
    if "enum" in schema:
        return _text(value).strip().lower()
    return _text(value) if schema["type"] == "string" else value


def _items(value: object) -> list[Any]:
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(value), list | None):
            return parsed or []
    parts = [part.strip() for part in value.split(",")]
    # Commas part tags, ids and paths. In a sentence they are punctuation.
    return [value] if any(len(part.split()) > 2 for part in parts) else parts


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

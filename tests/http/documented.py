"""Holds a reply to the schema that the OpenAPI document gives for its model."""

from jsonschema import Draft202012Validator
from pydantic import TypeAdapter


def assert_documented(model, body):
    """An undocumented key fails too."""
    schema = TypeAdapter(model).json_schema(mode="serialization")
    for each in (schema, *schema.get("$defs", {}).values()):
        each.setdefault("additionalProperties", False)
    Draft202012Validator(schema).validate(body)

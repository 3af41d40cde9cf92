"""Writes the API's shapes as TypeScript types, so that `tsc` finds where the page and the server disagree."""

import json
from importlib import import_module
from pathlib import Path

import msgspec

from poolkeeper.web.openapi import SHAPES, Schema

TARGET = Path(__file__).parents[1] / "build" / "api.d.ts"


def type_of(schema: Schema) -> str:
    match schema:
        case {"$ref": name}:
            return name
        case {"anyOf": choices}:
            return " | ".join(map(type_of, choices))
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"properties": fields}:
            return "{" + "; ".join(f'"{name}": {type_of(each)}' for name, each in fields.items()) + "}"
        case {"type": "object"}:
            return f"Record<string, {type_of(schema.get('additionalProperties', {}))}>"
        case {"type": "array"}:
            return f"Array<{type_of(schema.get('items', {}))}>"
        case {"type": kind}:
            return kind.replace("integer", "number")
    return "any"


import_module("poolkeeper.web.server")  # Its routes declare the shapes.
_, schemas = msgspec.json.schema_components(SHAPES, ref_template="{name}")
lines = "".join(f"  type {name} = {type_of(schema)};\n" for name, schema in schemas.items())
TARGET.parent.mkdir(exist_ok=True)
TARGET.write_text(f"declare namespace Api {{\n{lines}}}\n")

"""The OpenAPI description, from the shapes that routes declare and from each workflow's options."""

from functools import cache
from typing import Any

import msgspec
from fastapi import FastAPI, Response

from poolkeeper.engine.workflow import REQUIRED, WORKFLOWS, FileText, Option, Workflow
from poolkeeper.values import Duration, Share, Time, as_typed
from poolkeeper.web.answers import Problem

Schema = dict[str, Any]
REFERENCE = "#/components/schemas/{name}"
EXAMPLES: dict[type, list[str]] = {
    Duration: ["1h30m"],
    Time: ["4h", "2030-03-05T18:00Z"],
    Share: ["10%", "4"],
}
PROBLEMS = {
    401: "The token is missing, unknown, expired or revoked.",
    403: "The caller lacks the right.",
    404: "There is no such thing.",
    422: "The request is refused, and nothing was changed.",
    429: "Too many requests.",
    503: "Redis or the pool does not answer.",
}

SHAPES: list[Any] = [Problem]


def as_json(shape: Any) -> Schema:
    SHAPES.append(shape)
    (schema,), _ = msgspec.json.schema_components([shape], ref_template=REFERENCE)
    return {"application/json": {"schema": schema}}


def documented(gives: Any, takes: Any = None, status: int = 200) -> dict[str, Any]:
    """A route's settings. `gives` is a shape, or a media type."""
    content = {gives: {"schema": {"type": "string"}}} if isinstance(gives, str) else as_json(gives)
    responses = {code: {"description": why, "content": as_json(Problem)} for code, why in PROBLEMS.items()}
    extra: Schema = {"responses": {str(status): {"content": content}}}
    if takes:
        needed = any(field.required for field in msgspec.structs.fields(takes))
        extra["requestBody"] = {"required": needed, "content": as_json(takes)}
    return {"status_code": status, "responses": responses, "openapi_extra": extra, "response_class": Response}


def option_schema(option: Option) -> Schema:
    typed = msgspec.json.schema(
        option.type, schema_hook=lambda kind: {"type": "string", "examples": EXAMPLES.get(kind, [])}
    )
    # Leaving an option out says the same as null, so forms and clients are spared the choice.
    choices = [each for each in typed.get("anyOf", [typed]) if each.get("type") != "null"]
    schema: Schema = {**(choices[0] if len(choices) == 1 else typed), "description": option.help}
    if option.type == FileText:
        schema["contentMediaType"] = "text/plain"
    if option.default is not REQUIRED and option.default is not None:
        schema["default"] = as_typed(option.default)
    return schema


@cache
def arguments_schema(workflow: Workflow) -> Schema:
    return {
        "type": "object",
        "description": workflow.description,
        "properties": {name: option_schema(option) for name, option in workflow.options.items()},
        "required": [name for name, option in workflow.options.items() if option.default is REQUIRED],
        "additionalProperties": False,
    }


def describe(app: FastAPI) -> None:
    """FastAPI keeps the description that it first makes, so this completes that one."""
    _, schemas = msgspec.json.schema_components(SHAPES, ref_template=REFERENCE)
    schemas["Submission"]["oneOf"] = [
        {"title": name, "properties": {"workflow": {"const": name}, "arguments": arguments_schema(workflow)}}
        for name, workflow in WORKFLOWS.items()
    ]
    app.openapi().setdefault("components", {}).setdefault("schemas", {}).update(schemas)

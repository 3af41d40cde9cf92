"""JSON in and out. The shapes are msgspec's, as everywhere else, so FastAPI's own models are not used."""

from collections.abc import Mapping

import msgspec
from fastapi import Response

from poolkeeper.errors import Refused


class Problem(msgspec.Struct):
    error: str


def answer(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def read[T](body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refused(f"The request's body cannot be read: {error}.") from None

"""The page's files. Their URLs change whenever they do, so a browser may keep them and need not ask again."""

import hashlib
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

STATIC = Path(__file__).parent / "static"
LOADED_WHEN_NEEDED = {"vendor/uplot.js"}


class KeptFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "private, max-age=31536000, immutable"
        return response


def index() -> Response:
    """It names every module, or the browser would learn of each only from the one that imports it."""
    files = sorted(each for each in STATIC.rglob("*") if each.is_file())
    version = hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()[:12]
    modules = (each.relative_to(STATIC).as_posix() for each in files if each.suffix == ".js")
    links = (
        f'  <link rel="modulepreload" href="static/{name}">\n'
        for name in modules
        if name not in LOADED_WHEN_NEEDED
    )
    text = (STATIC / "index.html").read_text().replace("</head>", f"{''.join(links)}</head>")
    return HTMLResponse(text.replace('"static/', f'"static/v/{version}/'))


def add_to(app: FastAPI) -> None:
    app.add_api_route("/", index, include_in_schema=False)
    app.mount("/static/v/{version}", KeptFiles(directory=STATIC))
    app.mount("/static", StaticFiles(directory=STATIC))

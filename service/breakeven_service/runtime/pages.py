"""Serves the console and the API's page. They hold no data and need no key: they call the API like any client."""

import asyncio
from pathlib import Path

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi_swagger import patch_fastapi
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

# Stated here, because operating systems' own tables of media types differ.
_MEDIA_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _ConsoleFiles(StaticFiles):
    """Static files, with the console's security headers."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        suffix = Path(path).suffix
        if suffix in _MEDIA_TYPES:
            response.headers["Content-Type"] = _MEDIA_TYPES[suffix]
        return response


class _OpenApiOnThread:
    """Middleware that has the OpenAPI document built on a thread. FastAPI keeps it, but would build it on the loop."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._lock = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("own_path") == "/openapi.json":
            async with self._lock:
                await run_in_threadpool(scope["app"].openapi)
        await self._app(scope, receive, send)


def add_console(app: FastAPI) -> None:
    """Serves the console's page at `/`, and its files under `/console`."""
    files = _ConsoleFiles(directory=Path(__file__).parents[1] / "console")

    async def page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    app.add_route("/", page, include_in_schema=False)
    app.mount("/console", files)


def add_api_page(app: FastAPI) -> None:
    """Swagger UI, from this package's own files. Its addresses are relative, so that any proxy may stand in front."""

    async def page(_: Request) -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="Breakeven's API",
            swagger_js_url="swagger/swagger-ui-bundle.js",
            swagger_css_url="swagger/swagger-ui.css",
            swagger_favicon_url="console/icon.svg",
            # No validator: the page would send this server's address to a third party.
            swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
        )

    app.add_middleware(_OpenApiOnThread)
    app.add_route("/docs", page, include_in_schema=False)
    # This adds Swagger's files. It adds a page too, which comes second and so is never reached.
    patch_fastapi(app, redirect_from_root_to_docs=False)

"""Static files under a policy that lets nothing run but the files themselves.

The page, served from the wheel. It is static files only, and does all its work through the HTTP API.
"""

from pathlib import Path, PurePath

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses innerHTML and its kin.
    "require-trusted-types-for 'script'",
)

HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    # The names carry no version, so a browser has to ask each time. An unchanged file costs a 304.
    "Cache-Control": "no-cache",
}

# Python takes these from the system, and some Windows machines call a script text/plain, which no browser will run.
_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}


class Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        if response.status_code == 200 and (kind := _TYPES.get(PurePath(path).suffix)):
            response.headers["Content-Type"] = kind
        return response


def mount(app: FastAPI) -> None:
    """Serves the page at /ui/."""
    app.add_route("/ui", _into_the_folder, include_in_schema=False)
    app.mount("/ui", Assets(directory=Path(__file__).with_name("static"), html=True))


async def _into_the_folder(request: Request) -> RedirectResponse:
    """The page's links are relative to its folder. So is this one, which therefore holds behind any proxy."""
    return RedirectResponse("ui/")

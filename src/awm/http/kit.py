"""For a program that serves the memory beside pages of its own, as `mwa` does. These names are public."""

from awm.http.app import APP_OPTIONS, HEADERS, Assets, Draining, create_app
from awm.http.errors import status_of
from awm.http.server import listen, resolve, url_of, web_server
from awm.validation import is_loopback

__all__ = [
    "APP_OPTIONS",
    "HEADERS",
    "Assets",
    "Draining",
    "create_app",
    "is_loopback",
    "listen",
    "resolve",
    "status_of",
    "url_of",
    "web_server",
]

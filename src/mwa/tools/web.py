"""Reading documents and pages, HTTP requests, and search: Brave's API with a key, else DuckDuckGo's plain page."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Annotated, Literal
from urllib.parse import parse_qs, urlencode, urlsplit

import toon_format
from pydantic import Field

from mwa.tools import Evidence, OwnTool, Tool, ToolError, ToolResult
from mwa.tools.documents import html_text, text_of
from mwa.tools.egress import Egress, Reply
from mwa.tools.files import read_bytes
from mwa.tools.sandbox import Roots

_BRAVE = "https://api.search.brave.com/res/v1/web/search"
_DUCKDUCKGO = "https://html.duckduckgo.com/html/"
_MOST_HITS = 8

Hit = dict[str, str]


class Web:
    def __init__(self, roots: Roots, egress: Egress) -> None:
        self._roots, self._egress = roots, egress

    def tools(self) -> list[Tool]:
        return [
            Tool.of(self.read_document, "read", outside=True),
            replace(OwnTool.of(self.http_request, "egress", outside=True), metered=True),
        ]

    def read_document(self, source: str) -> ToolResult:
        """Read the text of a PDF, DOCX or HTML document, from a path or a URL."""
        if "://" in source:
            return read_page(self._egress, "read_document", source)
        file = self._roots.readable(source)
        text = text_of(read_bytes(file), file.name)
        return ToolResult(text if text.strip() else "[The document has no text.]", evidence=Evidence(read=(str(file),)))

    def http_request(
        self,
        url: str,
        method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] = "GET",
        body: str = "",
        headers: dict[str, str] | None = None,
    ) -> ToolResult:
        """Send an HTTP request. A body that starts with { or [ is sent as JSON."""
        headers = {name.lower(): value for name, value in (headers or {}).items()}
        if body.lstrip().startswith(("{", "[")):
            headers.setdefault("content-type", "application/json")
        reply = self._egress.request("http_request", url, method, headers, body.encode(errors="replace"))
        try:
            text = _text(reply)
        except ToolError:
            text = f"[{len(reply.body)} bytes of {reply.media_type or 'binary data'}]"
        return ToolResult(f"[HTTP {reply.status}]\n{text}".rstrip(), ok=reply.status < 400)


def read_page(egress: Egress, tool: str, url: str) -> ToolResult:
    reply = egress.request(tool, url)
    if reply.status >= 300:
        raise ToolError(f"{reply.url} answered with status {reply.status}.")
    text = _text(reply)
    return ToolResult(text if text.strip() else "[The page has no text.]")


def compact(text: str) -> str:
    """JSON as TOON, where that is shorter. Any other text stays as it is."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return min(text, toon_format.encode(json.loads(text)), key=len) or text
    return text


def _text(reply: Reply) -> str:
    text = text_of(reply.body, reply.url, media_type=reply.media_type, charset=reply.charset, url=reply.url)
    return compact(text) if "json" in reply.media_type else text


class Search:
    def __init__(self, egress: Egress, brave_key: str | None, url: str | None) -> None:
        self._egress, self._key = egress, brave_key
        self._url = url or (_BRAVE if brave_key else _DUCKDUCKGO)

    def web_search(self, query: Annotated[str, Field(min_length=1, max_length=400)], count: int = 5) -> str:
        """Search the web. Gives a title, a URL and a snippet for each of up to 8 hits."""
        count = max(1, min(count, _MOST_HITS))
        hits = list(islice(self._brave(query, count) if self._key else self._duckduckgo(query), count))
        return toon_format.encode({"hits": hits}) if hits else "The search found nothing."

    def _brave(self, query: str, count: int) -> list[Hit]:
        headers = {"X-Subscription-Token": self._key or "", "Accept": "application/json"}
        reply = self._get({"q": query, "count": count}, headers)
        if reply.status != 200:
            advice = "Try again later." if reply.status == 429 or reply.status >= 500 else "Check BRAVE_API_KEY."
            raise ToolError(f"Brave Search answered with status {reply.status}. {advice}")
        try:
            return [
                {"title": html_text(hit["title"]), "url": hit["url"], "snippet": html_text(hit.get("description", ""))}
                for hit in json.loads(reply.body).get("web", {}).get("results", ())
            ]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ToolError("Brave Search gave an answer that cannot be read. Try again later.") from None

    def _duckduckgo(self, query: str) -> Iterator[Hit]:
        from bs4 import BeautifulSoup

        reply = self._get({"q": query}, {})
        page = BeautifulSoup(reply.body, "html.parser")
        # It takes a program for a robot now and then, and sends a puzzle. That must not pass for no hits.
        if reply.status != 200 or not page.select_one(".result, .no-results"):
            raise ToolError("DuckDuckGo declined the search. Try later, or ask the owner to set BRAVE_API_KEY.")
        for result in page.select(".result:not(.result--ad)"):
            if link := result.select_one("a.result__a[href]"):
                snippet, address = result.select_one(".result__snippet"), str(link["href"])
                yield {
                    "title": " ".join(link.get_text().split()),
                    "url": parse_qs(urlsplit(address).query).get("uddg", [address])[0],
                    "snippet": " ".join(snippet.get_text().split()) if snippet else "",
                }

    def _get(self, query: dict[str, object], headers: dict[str, str]) -> Reply:
        address = f"{self._url}{'&' if '?' in self._url else '?'}{urlencode(query)}"
        return self._egress.request("search__web_search", address, headers=headers)

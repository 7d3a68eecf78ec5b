"""The text of a PDF, a Word document or a web page. The parsers load on first use."""

import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from mwa.tools import ToolError
from mwa.tools.files import decode

if TYPE_CHECKING:
    from bs4 import Tag
    from docx.document import Document
    from docx.oxml.table import CT_Row
    from docx.table import Table, _Cell

_MAX_UNPACKED_BYTES = 256 << 20
_HTML_START = re.compile(rb"\s*(?:<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)*+<(?:!doctype html|html|head|body)\b", re.I | re.S)
# Python's parser gives up at these. To a browser they are a comment, and a character that does not exist.
_MARKED_SECTION = re.compile(r"<!\[(?!CDATA\[)")
_HUGE_CHARACTER = re.compile(r"&#\d{100,};?")
# Word allows no more.
_MOST_COLUMNS = 63
# What the libraries raise, besides their own errors, when a file is not as they assume.
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError, EOFError, zlib.error)
_UNSEEN = frozenset({"script", "style", "noscript", "template", "svg", "iframe", "meta", "link"})
_HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_BLOCKS = _HEADINGS | {
    *("title", "p", "div", "section", "article", "header", "footer", "nav", "main", "aside", "blockquote"),
    *("ul", "ol", "li", "dt", "dd", "table", "tr", "caption", "figcaption", "form", "br", "hr", "summary"),
}

# With no handler of the host's, Python would print each of a damaged PDF's warnings on the terminal.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def text_of(data: bytes, name: str, *, media_type: str = "", charset: str | None = None, url: str = "") -> str:
    """The content decides the format, since names and headers are often wrong."""
    if data[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-"):
        return _pdf(data, name)
    if data.startswith(b"PK\x03\x04"):
        return _docx(data, name)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ToolError(f"{name} is an old or password-protected Office file. It must be saved as DOCX or PDF.")
    named_html = "html" in media_type or (not media_type and name.lower().endswith((".html", ".htm", ".xhtml")))
    is_html = named_html or bool(_HTML_START.match(data[:2048].removeprefix(b"\xef\xbb\xbf")))
    declared = charset or (_declared_charset(data) if is_html else None)
    # As in a browser, a page's stray bytes are shown as such.
    if not (text := decode(data, _known(declared), errors="replace" if url or is_html else "strict")):
        raise ToolError(f"{name} is not a PDF, DOCX, HTML or text file.")
    return html_text(text.content, url) if is_html else text.content


def html_text(html: str, url: str = "") -> str:
    """A line for each block, with `|` between a row's cells and each link's address after its text."""
    from bs4 import BeautifulSoup

    html = _HUGE_CHARACTER.sub("\ufffd", _MARKED_SECTION.sub("<!_[", html))
    # The wrapper keeps a text that is only a file's name or an address from drawing the parser's warning.
    soup = BeautifulSoup(f"<div>{html}</div>", "html.parser")
    lines = (line.strip(" ").removeprefix("| ") for line in "".join(_pieces(soup, url)).split("\n"))
    return "\n".join(re.sub(" +", " ", line).replace("\0", " ") for line in lines if line.strip(" -#|"))


def _known(charset: str | None) -> str | None:
    try:
        return charset if charset and "a".encode(charset) else None
    except (LookupError, ValueError):
        return None


def _declared_charset(html: bytes) -> str | None:
    """A page that was saved again as UTF-8 often keeps its old declaration."""
    from bs4.dammit import EncodingDetector

    try:
        html.decode()
    except UnicodeError:
        return EncodingDetector.find_declared_encoding(html, is_html=True)
    return None


def _pieces(root: "Tag", url: str) -> Iterator[str]:
    from bs4.element import NavigableString, PreformattedString, Tag

    # A stack, because unclosed tags can nest deeper than Python recurses.
    pending: list[object] = [root]
    texts: list[str] = []
    while pending:
        node = pending.pop()
        if isinstance(node, NavigableString) and not isinstance(node, PreformattedString):
            texts += filter(None, [node.strip()])
            yield re.sub(r"\s+", " ", node)
        elif isinstance(node, tuple):
            tag, first = node
            yield _closing(tag, texts[first] if first < len(texts) else "", url)
        elif isinstance(node, Tag) and node.name == "pre":
            # NUL stands in for the spaces that must survive.
            yield "\n" + node.get_text().replace(" ", "\0") + "\n"
        elif isinstance(node, Tag) and node.name not in _UNSEEN and not node.has_attr("hidden"):
            yield _opening(node.name)
            pending += [(node, len(texts)), *reversed(node.contents)]


def _opening(name: str) -> str:
    if name in _HEADINGS:
        return f"\n{'#' * int(name[1])} "
    return {"li": "\n- ", "td": " | ", "th": " | "}.get(name, "\n" * (name in _BLOCKS))


def _closing(tag: "Tag", label: str, url: str) -> str:
    """`label` is the first text in it."""
    address = str(tag.get("href", "")).strip() if tag.name == "a" else ""
    if address and not address.startswith("#") and label:
        try:
            address = urljoin(url, address)
        except ValueError:
            return ""
        return f" ({address})" if address.startswith("http") and address != label else ""
    return "\n" * (tag.name in _BLOCKS)


def _pdf(data: bytes, name: str) -> str:
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError, PyPdfError

    try:
        pages = [page.extract_text().strip() for page in PdfReader(io.BytesIO(data)).pages]
    except (FileNotDecryptedError, DependencyError):
        raise ToolError(f"{name} is protected by a password. Ask the owner for a copy without one.") from None
    except (PyPdfError, AssertionError, *_DAMAGE) as error:
        raise ToolError(f"{name} is a damaged PDF ({error}).") from error
    if not any(pages):
        raise ToolError(f"{name} has no text, only images. It is probably a scan, which needs OCR.")
    return "\n\n".join(f"[Page {number}]\n{text or '(no text)'}" for number, text in enumerate(pages, 1))


def _docx(data: bytes, name: str) -> str:
    import docx
    from docx.opc.exceptions import OpcError
    from docx.oxml.exceptions import XmlchemyError

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ToolError(f"{name} unpacks to over {_MAX_UNPACKED_BYTES >> 20} MB.")
        return "\n".join(_docx_lines(docx.Document(io.BytesIO(data))))
    except (zipfile.BadZipFile, OSError, SyntaxError, OpcError, XmlchemyError, *_DAMAGE) as error:
        raise ToolError(f"{name} is damaged, or an archive other than a Word document.") from error


def _docx_lines(container: "Document | _Cell") -> Iterator[str]:
    from docx.table import Table

    for block in container.iter_inner_content():
        if isinstance(block, Table):
            yield from (" | ".join(_docx_cells(block, row)) for row in block._tbl.tr_lst)
        # `block.text` would leave out tracked insertions and the values of fields and form controls.
        elif text := "".join(run.text for run in block._p.xpath(".//w:r[not(ancestor::w:moveFrom)]")).strip():
            style = (block.style.name if block.style else None) or ""
            level = re.fullmatch(r"Heading (\d)", style)
            yield ("#" * int(level[1]) + " " if level else "- " * style.startswith("List")) + text


def _docx_cells(table: "Table", row: "CT_Row") -> Iterator[str]:
    """A merged cell's text comes once. `row.cells` would repeat it for as many columns as the file claims."""
    from docx.table import _Cell

    for cell in row.tc_lst:
        yield " ".join(_docx_lines(_Cell(cell, table)))
        yield from [""] * (min(cell.grid_span, _MOST_COLUMNS) - 1)

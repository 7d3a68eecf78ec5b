"""Text files, read so that they can be written back as they were saved."""

import codecs
import os
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path

from mwa.tools.contract import ToolError

MAX_FILE_BYTES = 32 << 20

_MARKS = {"utf-8": codecs.BOM_UTF8, "utf-16-le": codecs.BOM_UTF16_LE, "utf-16-be": codecs.BOM_UTF16_BE}


@dataclass(frozen=True, slots=True)
class Text:
    """`content` has LF line ends, unless the file mixes several kinds."""

    content: str = ""
    encoding: str = "utf-8"
    mark: bytes = b""
    newline: str = "\n"

    def saved_alike(self, content: str) -> bytes:
        if self.newline != "\n":
            content = content.replace("\r\n", "\n").replace("\n", self.newline)
        try:
            return self.mark + content.encode(self.encoding)
        except UnicodeEncodeError as error:
            character = ascii(error.object[error.start])
            raise ToolError(
                f"The file's encoding is {self.encoding}, which has no {character}. Leave it out."
            ) from None


def decode(data: bytes, declared: str | None = None, *, errors: str = "strict") -> Text | None:
    """By its mark, else as declared, else as UTF-8. None for what is not text."""
    marked = ((encoding, mark) for encoding, mark in _MARKS.items() if data.startswith(mark))
    encoding, mark = next(marked, (declared or "utf-8", b""))
    if data.startswith(b"%PDF-") or (data.rstrip(b"\0").count(b"\0") > 1 and encoding == "utf-8"):
        return None
    try:
        content = data[len(mark) :].decode(encoding, errors)
    except LookupError:
        raise ToolError(f"There is no encoding {encoding!r:.40}.") from None
    except ValueError:
        raise ToolError(
            f"The file is not {encoding.upper()} text. Give read_file its encoding, such as cp1252."
        ) from None
    newline = _newline(content)
    if content.rstrip("\0").count("\0") > 1:
        return None
    return Text(content.replace(newline, "\n"), encoding, mark, newline)


def read_bytes(path: Path) -> bytes:
    # Opened without blocking, because a named pipe would wait for a writer for ever.
    flags = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
    if path.is_dir():
        raise ToolError(f"{path.name} is a folder. Use list_files.")
    with os.fdopen(os.open(path, flags), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{path.name} is not a regular file.")
        if status.st_size > MAX_FILE_BYTES:
            raise ToolError(f"{path.name} is over {MAX_FILE_BYTES >> 20} MB. Take a part of it with a command.")
        return file.read()


def replace_bytes(path: Path, data: bytes) -> None:
    """Writes all of `data` or nothing, and keeps the file's permissions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The new file is made in a folder of its own, so that the umask applies to it as usual.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".mwa-") as scratch:
        draft = Path(scratch, "draft")
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)


def lines_of(content: str) -> list[str]:
    """Counts lines as editors do: `splitlines` also breaks at form feeds and Unicode separators."""
    *whole, last = content.split("\n")
    return [f"{line}\n" for line in whole] + [last] * bool(last)


def _newline(content: str) -> str:
    feeds, returns = content.count("\n"), content.count("\r")
    if returns and returns == feeds == content.count("\r\n"):
        return "\r\n"
    return "\r" if returns and not feeds else "\n"

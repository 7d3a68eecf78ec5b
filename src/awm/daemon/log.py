"""The server's log. It says what happened and where in the code, and never what a user or a model wrote."""

import logging
import traceback
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from awm.client import files
from awm.errors import ModelError, StoreError
from awm.text.redaction import redact

_MAX_BYTES = 1 << 20


def log_to(path: str) -> None:
    handler = _OwnerOnly(path, maxBytes=_MAX_BYTES, backupCount=1)
    handler.setFormatter(WithoutText())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("awm.daemon").setLevel(logging.INFO)


class _OwnerOnly(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", errors="replace", opener=files.owner_only)


class WithoutText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{self.formatTime(record)} {record.levelname} {record.name}: {_message(record)}"]
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            lines += [f"  {'/'.join(Path(each.filename).parts[-3:])}:{each.lineno} {each.name}" for each in frames]
            lines.append(f"  {_harmless(error)}")
        return redact("\n".join(lines).encode(errors="replace").decode())


def _message(record: logging.LogRecord) -> str:
    # Other libraries put requests into their messages.
    if record.name.partition(".")[0] != "awm":
        return f"in {record.module}, line {record.lineno}"
    return str(record.msg) % tuple(map(_harmless, record.args)) if record.args else str(record.msg)


def _harmless(value: object) -> object:
    return value if isinstance(value, int | float | StoreError | ModelError) else f"<{type(value).__name__}>"

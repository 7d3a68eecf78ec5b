"""The cache of compiled models. Each entry is built once, atomically, and in a child process."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path

from awm.errors import ModelError

# Raise this when the compiler's output changes. Entries of other formats are left for the versions that read them.
FORMAT = 1

CARD_FILE = "card.json"
GRAPH_FILE = "model.onnx"
TOKENIZER_FILE = "tokenizer.json"

FAILURE_FILE = "failure.txt"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SOURCE_PATTERNS = ("*.json", "*.safetensors", "*.onnx", "*Pooling/*.json", "onnx/*.onnx")


_NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1", "ORT_DISABLE_TELEMETRY": "1"}


@dataclass(frozen=True)
class Card:
    """What is needed to run a compiled model, and to tell that it is whole and current."""

    fingerprint: str
    max_tokens: int
    labels: list[str]  # Empty for an embedder.
    pooling: str
    query_prefix: str
    document_prefix: str
    source_stamp: str = ""
    checksums: dict[str, int] = field(default_factory=dict)

    def save(self, entry: Path) -> None:
        (entry / CARD_FILE).write_text(json.dumps(asdict(self), indent=2), encoding="utf-8")


def compiled(model: str, cache: Path, *, quantized: bool = True) -> tuple[Path, Card]:
    """The folder and card of a compiled model, which is fetched and compiled first if need be."""
    entry = entry_path(model, cache, quantized=quantized)
    if card := current_card(model, entry):
        return entry, card
    try:
        _build_once(model, entry, quantized)
    except OSError as error:
        raise ModelError(
            f"Cannot compile {model} into {cache}: {error}. Make that folder writable, and check its free space."
        ) from error
    if card := current_card(model, entry):
        return entry, card
    raise ModelError(f"The files of {model} changed while it was being compiled. Try again.")


def local_folder(model: str) -> Path | None:
    """The folder that `model` names, or None for a model on the hub."""
    # `owner/name` never means a folder, or any cloned repository could stand in for the default models.
    if _HUB_NAME.fullmatch(model):
        return None
    path = Path(model)
    if model.startswith("~") and path.parts[0] == "~":
        path = path.expanduser()
    return path.resolve()


def short_name(model: str) -> str:
    """A model's name without its owner or path."""
    return (local_folder(model) or Path(model)).name


def entry_path(model: str, cache: Path, *, quantized: bool = True) -> Path:
    source = str(local_folder(model) or model)
    key = hashlib.sha256(source.encode(errors="replace")).hexdigest()[:12]
    return cache / f"{short_name(model)[:64]}-{'int8' if quantized else 'fp32'}-v{FORMAT}-{key}"


def current_card(model: str, entry: Path) -> Card | None:
    """The entry's card, unless the entry is missing, damaged or older than the model's folder."""
    try:
        card = Card(**json.loads((entry / CARD_FILE).read_bytes()))
        if card.source_stamp != source_stamp(model) or card.checksums != checksums(entry):
            return None
    except (OSError, ValueError, TypeError):
        return None
    return card


def source_stamp(model: str) -> str:
    """Changes when a file in the model's folder does. A model from the hub stays as it was first fetched."""
    folder = local_folder(model)
    if folder is None:
        return ""
    stats = {path: path.stat() for pattern in _SOURCE_PATTERNS for path in sorted(folder.glob(pattern))}
    listing = [(path.name, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def checksums(entry: Path) -> dict[str, int]:
    # Damaged weights would load without complaint, and fill the store with wrong vectors.
    return {path.name: _crc32(path) for pattern in ("model.*", TOKENIZER_FILE) for path in entry.glob(pattern)}


def _crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 16):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _build_once(model: str, entry: Path, quantized: bool) -> None:
    from filelock import FileLock  # It imports asyncio, which a compiled model need not wait for.

    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{entry}.lock"):
        if current_card(model, entry):
            return
        prefix = f"{entry.name}.partial-"
        for abandoned in entry.parent.iterdir():
            if abandoned.name.startswith(prefix):
                shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=entry.parent) as scratch:
            staged = Path(scratch, "new")
            staged.mkdir()
            _run_compiler(model, staged, quantized)
            if entry.exists():
                entry.rename(Path(scratch, "old"))
            staged.rename(entry)


def _run_compiler(model: str, target: Path, quantized: bool) -> None:
    """Compiling takes several times the memory that running does, and only an exit gives all of it back."""
    # -P keeps the working folder, which may be a stranger's repository, off the child's import path.
    command = [sys.executable, "-P", "-m", "awm.encoders.compiler", model, str(target), "int8" if quantized else "fp32"]
    # Our stdin and stdout may be carrying a protocol. Progress goes to the inherited stderr.
    status = subprocess.call(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, env=os.environ | _NO_TELEMETRY
    )
    if status == 0:
        return
    failure = target / FAILURE_FILE
    if failure.exists() and (message := failure.read_text(encoding="utf-8")):
        raise ModelError(message)
    raise ModelError(
        f"Compiling {model} ended with status {status}; stderr has the details. "
        f"Check that there is free memory, and free space in {target.parent.parent.parent}."
    )

"""Fills the cache of compiled models: once, atomically, and in a child process."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from awm.encoders.catalog import Card, current_card, entry_path
from awm.errors import ModelError

FAILURE_FILE = "failure.txt"

_NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1", "ORT_DISABLE_TELEMETRY": "1"}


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

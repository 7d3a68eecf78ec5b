"""Installs a rival, and the embedding model in the form that it reads."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.places import CACHE, Skipped

PINS = Path(__file__).parent / "pins"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# The same weights as a full-precision ONNX graph, which is what both rivals run by default.
ONNX_EXPORT = "Xenova/all-MiniLM-L6-v2"
MODEL_TOKENS = 256
# It is not on PyPI.
SPACY_MODEL = "spacy-model-en_core_web_sm=3.8.0"

_LOADS_EXTENSIONS = "import sqlite3, sys; sqlite3.Connection.enable_load_extension; assert sys.version_info >= (3, 11)"


def interpreter(rival: str) -> Path:
    """The Python of the rival's environment, which is made anew whenever its pins change."""
    pins, folder = PINS / f"{rival}.txt", CACHE / "rivals" / rival / "venv"
    python, stamp = folder / "bin" / "python", folder / "pins.sha256"
    digest = hashlib.sha256(pins.read_bytes()).hexdigest()
    if not (python.exists() and stamp.exists() and stamp.read_text() == digest):
        print(f"Installing {rival} in {folder}", file=sys.stderr)
        _install(_base_python(), "-m", "venv", "--clear", folder)
        _install(python, "-m", "pip", "install", "--quiet", "--no-deps", "--requirement", pins)
        stamp.write_text(digest)
    return python


def spacy_model() -> Path:
    """A folder that holds spaCy's English model as a package."""
    folder = CACHE / "rivals" / "spacy-model"
    if not (packages := next(folder.rglob("en_core_web_sm-*.dist-info"), None)):
        if not shutil.which("micromamba"):
            raise Skipped("mem0's keyword search needs spaCy's English model, and micromamba to install it.")
        channel = ("--override-channels", "--channel", "conda-forge")
        _install("micromamba", "create", "--yes", "--quiet", "--no-deps", "--prefix", folder, *channel, SPACY_MODEL)
        packages = next(folder.rglob("en_core_web_sm-*.dist-info"))
    return packages.parent


def onnx_model() -> Path:
    """A folder with `model.onnx` and its tokenizer."""
    folder = CACHE / "rivals" / "model"
    if (folder / "model.onnx").exists():
        return folder
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    try:
        source = Path(snapshot_download(ONNX_EXPORT, allow_patterns=["onnx/model.onnx", "*.json"]))
    except OSError as error:
        raise Skipped(f"{ONNX_EXPORT} cannot be downloaded: {error}") from error
    folder.mkdir(parents=True, exist_ok=True)
    for file in source.glob("*.json"):
        shutil.copyfile(file, folder / file.name)
    # As published it pads and cuts every text to 128 tokens, which would cost the rivals both time and recall.
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    tokenizer["padding"] = None
    tokenizer["truncation"]["max_length"] = MODEL_TOKENS
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    shutil.copyfile(source / "onnx" / "model.onnx", folder / "model.partial")
    (folder / "model.partial").rename(folder / "model.onnx")
    return folder


def _base_python() -> Path:
    """sqlite-vec is an extension, and many builds of Python cannot load one."""
    for python in (Path(sys.executable), *(Path(folder, "python3") for folder in os.get_exec_path())):
        if (
            python.exists()
            and _succeeds(python, "-c", _LOADS_EXTENSIONS)
            and _succeeds(python, "-c", "import ensurepip")
        ):
            return python
    raise Skipped("no Python on the PATH is 3.11 or newer, has venv, and can load SQLite extensions.")


def _succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def _install(*command: str | Path) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise Skipped(f"it could not be installed: {' '.join(done.stdout.strip().splitlines()[-3:])}")

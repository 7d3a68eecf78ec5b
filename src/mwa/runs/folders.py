"""A run's folder: where it is, the files that come in, and those that go out."""

import errno
import hashlib
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count, islice
from pathlib import Path
from typing import BinaryIO

from mwa.config import Config, absolute, make_folder
from mwa.errors import InvalidInput
from mwa.records import Run

_MOST_FILES = 5000
_LONGEST_NAME_BYTES = 120
_NOT_OUTPUT = ("node_modules", "__pycache__")

Snapshot = dict[Path, tuple[int, int]]
Opener = Callable[[str, int], int]


def checked_folder(folder: str | os.PathLike[str]) -> Path:
    name = os.fspath(folder)
    if not name.isprintable():
        raise InvalidInput(f"The folder's name, {name!r}, holds characters that are not text. Rename it.")
    path = absolute(name)
    if not os.path.isdir(path):  # noqa: PTH112
        problem = "is a file" if os.path.exists(path) else "does not exist"  # noqa: PTH110
        raise InvalidInput(f"The folder to work in, {path}, {problem}. Name a folder that exists.")
    return path


def conversation_folder(config: Config, channel: str, conversation: str) -> Path:
    """Two conversations never share one, whatever their names."""
    name = re.sub(r"[^a-z0-9-]+", "-", wanted := f"{channel}-{conversation}")[:60]
    if name != wanted or "-" in channel:
        name += "_" + hashlib.sha256(repr((channel, conversation)).encode()).hexdigest()[:10]
    return make_folder(make_folder(config.workspace) / "outputs" / name)


def save_attachments(folder: Path, attachments: Mapping[str, bytes]) -> list[Path]:
    """Into `attachments/`, under names that are safe and that replace no file."""
    if not attachments:
        return []
    place = folder / "attachments"
    if place.is_symlink():
        raise InvalidInput(f"{place} is a link, so no attachment is saved there. Remove it.")
    make_folder(place)
    try:
        with _opener(place) as opener:
            return [_save(place, _safe_name(name), content, opener) for name, content in attachments.items()]
    except OSError as error:
        raise InvalidInput(f"Cannot save an attachment in {place}: {error.strerror}.") from error


def snapshot(config: Config, folder: Path) -> Snapshot:
    """Of a folder in the agent's own workspace, where what a command makes counts as output too."""
    return dict(islice(_stamps(folder), _MOST_FILES)) if folder.is_relative_to(config.workspace) else {}


def changed_since(before: Snapshot, config: Config, folder: Path) -> tuple[Path, ...]:
    changed = [path for path, stamp in snapshot(config, folder).items() if before.get(path) != stamp]
    return tuple(sorted(path for path in changed if path.parent != folder / "attachments"))


def outputs(config: Config, run: Run) -> list[Path]:
    """A file may have become a link to something private since it was written."""
    return [
        path
        for path in run.files
        if path.is_file()
        and path.resolve() == path
        and any(path.is_relative_to(root) for root in (run.folder, *config.granted_roots))
        and not any(path.is_relative_to(each) and not run.folder.is_relative_to(each) for each in config.protected)
    ]


def _stamps(folder: Path) -> Iterator[tuple[Path, tuple[int, int]]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _NOT_OUTPUT]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            try:
                status = path.lstat()
            except OSError:
                continue
            yield path, (status.st_mtime_ns, status.st_size)


def _safe_name(name: str) -> str:
    last = unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1])
    plain = "".join("_" if not each.isprintable() or each in ':*?"<>|' else each for each in last).strip(". ")
    stem, suffix = Path(plain).stem or "attachment", Path(plain).suffix[:12]
    return stem.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore") + suffix


@contextmanager
def _opener(place: Path) -> Iterator[Opener | None]:
    """It holds the folder open, since a command that is still running could put a link in its place."""
    if os.open not in os.supports_dir_fd:
        yield None
        return
    folder = os.open(place, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield lambda path, flags: os.open(Path(path).name, flags, 0o666, dir_fd=folder)
    finally:
        os.close(folder)


def _save(place: Path, name: str, content: bytes, opener: Opener | None) -> Path:
    numbers, path = count(2), place / name
    while True:
        try:
            with open(path, "xb", opener=opener) as file:
                file.write(content)
            return path
        except FileExistsError:
            path = place / f"{Path(name).stem}-{next(numbers)}{Path(name).suffix}"


def open_output(path: Path) -> BinaryIO:
    """One of `Agent.files`. A command can swap in a link after that has looked, so no link on the way is followed."""
    if os.open not in os.supports_dir_fd:  # Windows, where a command has no sandbox to get out of.
        return path.open("rb")
    with ExitStack() as stack:
        folder = None
        for name in path.parent.parts:
            folder = os.open(name, getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            stack.callback(os.close, folder)
        # A named pipe would wait for a writer for ever.
        descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "It is no longer a file")
    return os.fdopen(descriptor, "rb")

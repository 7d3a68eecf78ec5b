"""A checkout on disk: its root, its branch and its files, without starting a process."""

import os
import stat
from pathlib import Path

_MAX_POINTER_BYTES = 4096
_MAX_WALKED = 20_000
_UNWALKED = frozenset(("node_modules", "__pycache__", "venv", "target", "dist", "build"))


def root_of(folder: Path) -> Path:
    """The top of the worktree that holds a folder, or outside git the folder itself."""
    folder = Path(os.path.realpath(folder))
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), folder)


def git_folder(root: Path) -> Path:
    # In a worktree or a submodule, .git is a file that points to the folder.
    pointer = _first_line(root / ".git")
    return root / (pointer.removeprefix("gitdir: ") if pointer.startswith("gitdir: ") else ".git")


def branch(folder: Path) -> str | None:
    """The branch that is checked out. None outside git, and on a detached HEAD."""
    head = _first_line(git_folder(root_of(folder)) / "HEAD")
    name = head.removeprefix("ref: refs/heads/")
    # A repository in the reftable format keeps a placeholder in HEAD.
    return None if name in (head, "", ".invalid") else name


def file_inside(root: Path, path: str | Path) -> Path | None:
    """The regular file that a path leads to, unless that is outside the checkout or in .git."""
    try:
        file = Path(os.path.realpath(root / path))
        inside = file.is_relative_to(root) and ".git" not in file.relative_to(root).parts
        return file if inside and stat.S_ISREG(file.lstat().st_mode) else None
    except (OSError, ValueError):
        return None


def changed_at(path: Path) -> int:
    """When a file was last written or renamed, in nanoseconds. Zero if it is not there."""
    try:
        return path.lstat().st_ctime_ns
    except (OSError, ValueError):
        return 0


def walk(root: Path) -> list[str]:
    """The files under a folder that git cannot list. Bounded, since it may be a whole home folder."""
    found: list[str] = []
    seen = 0
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name not in _UNWALKED and not name.startswith("."))
        prefix = Path(folder).relative_to(root).as_posix()
        found.extend(f"{prefix}/{name}".removeprefix("./") for name in names)
        seen += len(names) + len(folders)
        if seen > _MAX_WALKED:
            break
    return found


def _first_line(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return file.readline(_MAX_POINTER_BYTES).decode(errors="replace").strip()
    except OSError:
        return ""

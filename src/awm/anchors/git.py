"""Questions for git. None compares the working tree, since that would run the repository's clean filters."""

import os
import re
import subprocess
from pathlib import Path

from awm.anchors.checkout import walk
from awm.anchors.fingerprints import MAX_FILE_BYTES

_GIT_SECONDS = 2
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
# The last two keep a partial clone from fetching what it lacks.
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


class GitError(Exception):
    """Git is absent, slow or refuses."""


def head(root: Path) -> str | None:
    return _git(root, "rev-parse", "--verify", "--quiet", "HEAD").decode().strip() or None


def files(root: Path) -> list[str]:
    """The files that are not ignored, tracked or not. Some may be gone from the disk."""
    listed = _fields(_git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    return list(dict.fromkeys(listed)) or walk(root)


def renames(root: Path, commit: str | None) -> dict[str, str]:
    """The new path of each file that was renamed since a commit, whether that is committed or only staged."""
    if not commit or not _COMMIT.fullmatch(commit):
        return {}
    options = ("--cached", "--find-renames", "--diff-filter=R", "--name-status", "-z", "--ignore-submodules")
    fields = _fields(_git(root, "diff-index", *options, "--no-ext-diff", "--no-textconv", commit, "--"))
    return dict(zip(fields[1::3], fields[2::3], strict=True))


def content(root: Path, commit: str | None, path: str) -> bytes | None:
    """A file as it was at a commit, unless it was absent, empty or huge."""
    if not commit or not _COMMIT.fullmatch(commit):
        return None
    size = int(_git(root, "cat-file", "-s", f"{commit}:{path}") or 0)
    return _git(root, "cat-file", "blob", f"{commit}:{path}") if 0 < size <= MAX_FILE_BYTES else None


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def run(root: Path, *arguments: str, seconds: float) -> bytes:
    """Git's output, with the helpers that the repository configures switched off."""
    # An inherited GIT_DIR or GIT_INDEX_FILE would point to another repository.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", *arguments],
            cwd=root,
            env=inherited | _ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
        )
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise GitError(f"git took more than {seconds:g} seconds") from error
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip().partition("\n")[0] or "git failed")
    return done.stdout


def _git(root: Path, *arguments: str) -> bytes:
    """Empty if git is absent, slow or refuses: every caller has a way on without it."""
    try:
        return run(root, *arguments, seconds=_GIT_SECONDS) if os.path.lexists(root / ".git") else b""
    except GitError:
        return b""

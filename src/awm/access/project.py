"""What identifies the project that a folder belongs to."""

import os
import re
import subprocess
from functools import cached_property
from pathlib import Path

from awm.errors import InvalidInput

_GIT_SECONDS = 30
# Git sets its variables for the hooks, aliases and editors that it starts, and they would lead to that repository.
# These others are the user's own standing choices, such as the file that has `safe.directory`.
_KEPT_VARIABLES = ("GIT_CEILING_DIRECTORIES", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
# Scheme, credentials, port and suffix differ between two clones of one repository.
_REMOTE = re.compile(r"(?:[\w+]+://)?(?:[^/]*@)?(?P<host>[^/:]*)(?::\d+(?=/))?[:/]*(?P<path>.*?)(?:\.git)?/*")


def remote_name(url: str) -> str:
    parts = _REMOTE.fullmatch(url)
    return f"{parts['host']}/{parts['path']}".lower() if parts else url


class Project:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        common = self._git("rev-parse", "--git-common-dir")
        self._in_git = bool(common)
        # Worktrees and subfolders share the main checkout's .git.
        git_folder = (self._folder / common[0]).resolve() if common else None
        self.root = self._folder if not git_folder else git_folder.parent if git_folder.name == ".git" else git_folder

    @cached_property
    def remote(self) -> str | None:
        listed = self._git("config", "--get-regexp", r"^remote\..*\.url$") if self._in_git else []
        urls = {key: url for key, _, url in (line.partition(" ") for line in listed)}
        url = urls.get("remote.origin.url") or next(iter(urls.values()), None)
        if url and url.startswith("."):
            url = (self.root / url).resolve().as_posix()
        return remote_name(url) if url else None

    @cached_property
    def root_commit(self) -> str | None:
        roots = self._git("rev-list", "--max-parents=0", "--first-parent", "HEAD") if self._in_git else []
        return roots[-1] if roots else None

    @property
    def name(self) -> str:
        return re.sub(r"[^\w.]+", "-", (self.remote or self.root.name).rpartition("/")[2].lower())[:80] or "root"

    def _git(self, *arguments: str) -> list[str]:
        environ = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name in _KEPT_VARIABLES}
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self._folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_GIT_SECONDS,
            )
        except FileNotFoundError:  # There is no git.
            return []
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InvalidInput(f"Cannot tell which project {self._folder} is ({error}). Set AWM_AGENT_ID.") from error
        return done.stdout.splitlines() if done.returncode == 0 else []

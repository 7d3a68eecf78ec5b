"""Gives each folder its scope: its project's pool, the personal pool, and the checkout that anchors refer to."""

import threading
import time
from dataclasses import replace
from pathlib import Path

from awm import checks
from awm.access import keys
from awm.access.resolver import agent_for
from awm.access.trust import configured_agent
from awm.records import Key
from awm.settings import Settings
from awm.store.database import Database
from awm.store.pools import EVERYONE, Scope

# Asking git takes longer than a recall does.
REMEMBER_SECONDS = 10
MAX_REMEMBERED = 1000


class Projects:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._remembered: dict[Path, tuple[float, str]] = {}
        self._lock = threading.Lock()
        # The folders whose pool the store has yet to note. Their scope must not be kept.
        self.unsettled: set[Path] = set()

    def scope(self, folder: Path | None, agent: str | None, workspace: str | None, key: Key | None) -> Scope:
        """With neither a folder nor an agent, it is everyone's."""
        if folder is not None:
            agent = checks.name("agent", agent or configured_agent(self._settings.home, folder) or self._agent(folder))
        personal = None if folder is None else self._settings.personal_workspace
        wanted = EVERYONE if agent is None else Scope.of(agent, workspace, personal)
        wanted = replace(wanted, folder=folder, workspace=workspace, key=key)
        return wanted if key is None else keys.within_key(self._database, wanted)

    def _agent(self, folder: Path) -> str:
        with self._lock:
            until, agent = self._remembered.get(folder, (0, ""))
        if time.monotonic() >= until:
            agent, is_settled = agent_for(self._database, folder)
            (self.unsettled.discard if is_settled else self.unsettled.add)(folder)
            with self._lock:
                if len(self._remembered) >= MAX_REMEMBERED:
                    self._remembered.clear()
                self._remembered[folder] = time.monotonic() + REMEMBER_SECONDS * is_settled, agent
        return agent

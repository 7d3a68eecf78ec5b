"""Where each project's code is. Only a server on its one user's own machine may know, and no API request tells it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, Request

from awm import git
from awm.api.inspection import Inspection, has_store
from awm.http.requests import Caller
from awm.memory import Memory

_FOLDER_ALIAS = "folder:"


class Checkouts:
    def __init__(self, app: FastAPI) -> None:
        """Lets that app's routes read the checkouts."""
        self._chosen: dict[str | None, Path] = {}
        app.state.checkouts = self

    def choose(self, agent: str | None, folder: Path) -> None:
        self._chosen[agent] = folder

    def of(self, view: Memory) -> Path | None:
        """The chosen folder, or else of those where the store has seen the project, the one last worked in."""
        if (chosen := self._chosen.get(view.agent)) and git.changed_at(chosen):
            return chosen
        aliases = [alias for alias in Inspection(view).aliases() if alias.startswith(_FOLDER_ALIAS)]
        folders = [Path(alias.removeprefix(_FOLDER_ALIAS)) for alias in aliases]
        present = [folder for folder in folders if git.changed_at(folder)]
        return max(present, key=lambda folder: git.changed_at(git.git_folder(folder)), default=None)


@dataclass(frozen=True)
class _Onlooker:
    _caller: Caller
    _checkouts: Checkouts | None

    def view(self, agent_id: str, workspace: str | None = None) -> Memory:
        """The caller's view, and where this server has the checkout, just as an agent that works there has it."""
        view = self._caller.view(agent_id, workspace)
        folder = self._checkouts.of(view) if self._checkouts and has_store(view) and view.key is None else None
        return view if folder is None else view.in_folder(folder, agent=agent_id, workspace=workspace)


async def _onlooker(request: Request, caller: Caller) -> _Onlooker:
    return _Onlooker(caller, getattr(request.app.state, "checkouts", None))


Onlooker = Annotated[_Onlooker, Depends(_onlooker)]

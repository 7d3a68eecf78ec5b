"""`memory.transfer`."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence

from awm import checks
from awm.engine import Progress
from awm.errors import ModelError, StoreError
from awm.facade.group import Group
from awm.records import Association, Engram, Imported
from awm.settings import checked_path
from awm.transfer import exporting, importing, tying
from awm.transfer import markdown as document
from awm.transfer.cargo import Owners
from awm.upkeep.catch_up import catch_up

log = logging.getLogger("awm")

File = str | os.PathLike[str]


class Transfer(Group):
    """Export, import and merge, within this view's scope. For the whole store, use `memory.unscoped().transfer`."""

    def lines(self, *, active_only: bool = False, markdown: bool = False) -> Iterator[str]:
        """An export, from one snapshot. `active_only` leaves out what is retracted, and `markdown` is for reading."""
        return (document.lines if markdown else exporting.lines)(self._engine, self._scope, active_only=active_only)

    def export(self, file: File, *, active_only: bool = False, markdown: bool = False) -> None:
        """Writes `lines` to a file that appears whole or not at all, and that only its owner may read."""
        text = self.lines(active_only=active_only, markdown=markdown)
        exporting.save(self._store, checked_path("file", file), text)

    def snapshot(self) -> tuple[list[Engram], list[Association]]:
        """Every memory, oldest first, and every edge, as they were at one moment."""
        return exporting.snapshot(self._engine, self._scope)

    def load(
        self,
        file: File,
        *,
        agent: str | None = None,
        remap_agent: str | None = None,
        dedupe: bool = False,
        dry_run: bool = False,
        take_pins: bool = False,
        encoding: str | None = None,
        progress: Progress | None = None,
    ) -> Imported:
        """Checks all of a file, and then imports it in short steps, and nothing twice.

        Notes that name no agent go to `agent`, by default this view's. `remap_agent` gets every agent's memories.
        The result lists the file's pins and guards. `take_pins` sets them, which is a person's choice to make.
        """
        owners = Owners(_name("agent", agent) or self._agent, _name("remap_agent", remap_agent))
        return self._load(
            [_text("file", file)], owners, dedupe, dry_run, checks.flag("take_pins", take_pins), progress, encoding
        )[0]

    def merge(
        self,
        sources: Sequence[File],
        *,
        remap: Mapping[str, str] | None = None,
        remap_all_uuids: str | None = None,
        dedupe: bool = False,
        dry_run: bool = False,
        take_pins: bool = False,
        progress: Progress | None = None,
    ) -> list[Imported]:
        """Imports other stores likewise. `remap` renames agents, and `remap_all_uuids` those named by a UUID."""
        renamed = {checks.name("remap", old): checks.name("remap", new) for old, new in (remap or {}).items()}
        owners = Owners(self._agent, renamed=renamed, uuids=_name("remap_all_uuids", remap_all_uuids))
        names = [_text("sources", source) for source in checks.items("sources", sources, checks.MAX_RESULTS)]
        return self._load(names, owners, dedupe, dry_run, checks.flag("take_pins", take_pins), progress)

    def tie(self, agent: str, folder: File) -> str:
        """Makes that agent's pool the one of the project in `folder`. Returns the agent that the project had."""
        place = checked_path("folder", folder).resolve()
        return tying.tie(self._engine, self._scope, checks.name("agent", agent), place)

    @property
    def _agent(self) -> str | None:
        return self._scope.agent

    @property
    def _store(self) -> str:
        return self._engine.database.description

    def _load(
        self,
        names: list[str],
        owners: Owners,
        dedupe: bool,
        dry_run: bool,
        take_pins: bool,
        progress: Progress | None,
        encoding: str | None = None,
    ) -> list[Imported]:
        done = importing.load(
            self._engine,
            self._scope,
            names,
            owners,
            dedupe=dedupe,
            dry_run=dry_run,
            take_pins=take_pins,
            encoding=encoding,
        )
        self._after_import(dry_run, progress)
        return done

    def _after_import(self, dry_run: bool, progress: Progress | None) -> None:
        if self._engine.background:
            self._engine.work_waiting.set()
        elif not dry_run:
            try:
                catch_up(self._engine, self._scope, progress)
            except (ModelError, StoreError) as error:
                log.warning("The text is stored, and its vectors will follow later: %s", error)


def _text(field: str, file: File) -> str:
    return checks.text(field, os.fspath(file))


def _name(field: str, name: str | None) -> str | None:
    return None if name is None else checks.name(field, name)

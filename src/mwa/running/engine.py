"""All that an agent has open: its ledger, its log and its memories."""

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import awm
from mwa.config import Config, Environment, load_config
from mwa.ledger import Ledger
from mwa.ledger.rewrite import cut_data
from mwa.models import Models
from mwa.records import Clock, Event
from mwa.running.log import Log

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from mwa.tools import Tool

# A forgotten turn's shorter prompt or answer may stand in other runs by chance.
TELLING_CHARS = 12

log = logging.getLogger(__name__)


class Engine:
    """`memory` is one to use for every run, `False` for none, or the place of a store that is not the usual one."""

    def __init__(
        self,
        environ: Mapping[str, str],
        clock: Clock | None,
        models: "tuple[str | Model | None, str | Model | None]",
        tools: "Sequence[Tool]",
        memory: "awm.Memory | Literal[False] | str | None",
    ) -> None:
        self.environ, self._clock, self._models, self.tools = environ, clock, models, tuple(tools)
        self.store = memory if isinstance(memory, str) else None
        self._given_memory = None if isinstance(memory, str) else memory
        self._memories: dict[str, awm.Memory] = {}
        self._opening = threading.Lock()
        self._hidden = Environment({"AWM_STORE_URL": self.store or ""})
        self._hiding = threading.Lock()
        home = self.config().home
        self.ledger = Ledger(home.ledger, clock=clock, scrub=self.scrub)
        self.log = Log(home, self.scrub)
        self.ledger.events.listeners.append(self._record)
        logging.getLogger("mwa").addHandler(self.log)
        if masked := self.ledger.mask_old_secrets(self.log.rewrite):
            log.warning("Secrets that an earlier version had stored are now masked in: %s.", ", ".join(masked))

    def config(self, folder: Path | None = None, store: str | None = None) -> Config:
        """Read afresh, so that a change holds from the next run on, in every process."""
        chosen = store or self.store
        config = load_config({**self.environ, "MWA_DB": chosen} if chosen else self.environ, folder)
        # A key that has been replaced is still a secret.
        with self._hiding:
            if not set(config.env.secrets) <= set(self._hidden.secrets):
                self._hidden = Environment({}, {*self._hidden.secrets, *config.env.secrets})
        return config

    def scrub(self, text: str) -> str:
        return self._hidden.scrub(text)

    def models(self, config: Config) -> Models:
        return Models.of(config, *self._models)

    def memory(self, config: Config, folder: Path | None = None) -> "awm.Memory | None":
        """With `folder`, notes are anchored to the code there."""
        if self._given_memory is not None:
            return None if self._given_memory is False else self._given_memory
        settings = config.memory
        if settings.incognito == "on":
            return None
        with self._opening:
            if settings.location not in self._memories:
                whole = replace(settings, workspace=None)
                self._memories[settings.location] = awm.Memory(settings=whole, clock=self._clock)
            opened = self._memories[settings.location]
        return opened.in_folder(folder or config.home.folder, agent=settings.agent, workspace=settings.workspace)

    def clean_up_after(self, forgotten: "awm.Forgotten") -> "awm.Forgotten":
        """Cuts what the memory has forgotten out of the ledger and the logs, and adds that to its report."""
        said = [text for turn in forgotten.turns for text in (turn.prompt, turn.answer) if len(text) >= TELLING_CHARS]
        cut, changed = awm.phrase_remover([*forgotten.phrases, *said]), dict(forgotten.changed)
        if not forgotten.dry_run:
            places = [*self.ledger.cut(cut), *self.log.rewrite(cut, partial(cut_data, cut=cut))]
            changed |= {f"agent's {place}": 1 for place in places}
        unreached = [place for place in forgotten.unreached if "`mwa forget`" not in place]
        unreached.append("Files that a run wrote or was sent, and the messages that reached a chat or a mailbox.")
        return replace(forgotten, changed=changed, unreached=tuple(unreached))

    def close(self) -> None:
        logging.getLogger("mwa").removeHandler(self.log)
        self.ledger.close()
        with self._opening:
            while self._memories:
                self._memories.popitem()[1].close()

    def _record(self, event: Event) -> None:
        self.log.event(event)
        if event.kind in ("result", "error"):
            self.log.run(self.ledger.runs.get(event.run))

"""`memory.transfer` of a remote memory. Files are read and written here, and their records travel."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from awm import checks
from awm.engine import Progress
from awm.facade.transfer import File, Transfer
from awm.records import Imported
from awm.remote import checkout
from awm.remote.forwarding import Forwarder, forwarding
from awm.remote.parcels import packed
from awm.settings import checked_path
from awm.transfer import sources
from awm.transfer.cargo import Owners

if TYPE_CHECKING:
    from awm.remote.memory import RemoteMemory


@forwarding(Transfer, "transfer.")
class RemoteTransfer(Forwarder, Transfer):
    def __init__(self, memory: "RemoteMemory") -> None:
        super().__init__(memory._send)
        self._memory = memory

    def tie(self, agent: str, folder: File) -> str:
        place = checked_path("folder", folder).resolve()
        previous = self._memory._pool_of(place)
        self._memory._desk.tie(checks.name("agent", agent), checkout.identity(place).alias)
        self._memory._pools.clear()
        return previous

    @property
    def _agent(self) -> str | None:
        return self._memory.agent

    @property
    def _store(self) -> str:
        return self._memory._link.url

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
        parcels = [packed(sources.read(name, owners, datetime.now(UTC), encoding)) for name in names]
        # An earlier server does not know the argument.
        return self._memory._desk.receive(parcels, dedupe, dry_run, *[True] * take_pins)

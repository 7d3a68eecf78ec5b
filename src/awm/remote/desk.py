"""What a server does for a remote memory besides the public verbs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from awm import checks
from awm.anchors.recording import MAX_ANCHORS
from awm.errors import NotFound
from awm.facade.group import Group
from awm.facade.transfer import Transfer
from awm.records import Anchor, Imported, Key
from awm.remote.parcels import Parcel, unpacked
from awm.store import memories, pools
from awm.transfer import importing
from awm.writing import notes

# At four bytes each, it still fits a row of a PostgreSQL index.
_MAX_ALIAS_CHARS = 600


@dataclass(frozen=True, kw_only=True)
class Greeting:
    """`agent` is the one that the project was tied to, or the only one that the key is for."""

    key: Key | None = None
    agent: str | None = None


class Desk(Group):
    def greet(self, alias: str | None = None) -> Greeting:
        """`alias` is what identifies the caller's project."""
        scope, tied = self._scope, None
        if alias is not None:
            with self._engine.database.read() as tx:
                tied = pools.aliased(tx, [checks.text("alias", alias)]).get(alias)
        return Greeting(key=scope.key, agent=tied if tied and scope.allows_agent(tied) else scope.agent)

    def anchor(self, found: Mapping[str, Sequence[Anchor]]) -> dict[str, tuple[Anchor, ...]]:
        """Adds what the caller found in its checkout to memories that it has just written, by their ids."""
        held = {}
        with self._engine.database.write() as tx:
            keys = {memories.find(tx, self._scope, checks.name("id", id)).pool for id in found}
            changes = {pool: pools.change(tx, pool) for pool in pools.in_locking_order(tx, list(keys))}
            for id, anchors in found.items():
                row = memories.find(tx, self._scope, id)
                self._scope.require_changing(row.engram.workspace)
                given = checks.items("anchors", anchors, MAX_ANCHORS)
                added = [notes.clean_anchor(anchor, checks.MAX_CONCEPT_CHARS) for anchor in given]
                held[id] = tuple({(each.path, each.symbol): each for each in (*row.engram.anchors, *added)}.values())
                memories.save(changes[row.pool], row.changed(anchors=held[id]))
        return held

    def receive(
        self, parcels: Sequence[Parcel], dedupe: bool, dry_run: bool, take_pins: bool = False
    ) -> list[Imported]:
        """Imports what the caller has read."""
        cargoes = [unpacked(parcel, self._engine.now()) for parcel in parcels]
        done = importing.store(self._engine, self._scope, cargoes, dedupe=dedupe, dry_run=dry_run, take_pins=take_pins)
        Transfer(self._engine, self._scope)._after_import(dry_run, None)
        return done

    def tie(self, agent: str, alias: str) -> None:
        """Every clone of that project follows, whoever's it is."""
        self._scope.require_administrator()
        with self._engine.database.write() as tx:
            if pools.state(tx, pools.pool_name(checks.name("agent", agent))) is None:
                raise NotFound(f"There is no pool named {agent}. See `awm pools`.")
            pools.set_aliases(tx, [checks.text("alias", alias, _MAX_ALIAS_CHARS)], agent)

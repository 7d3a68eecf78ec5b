"""`memory.health()` under a key."""

from dataclasses import replace

from awm.engine import Engine
from awm.records import Health
from awm.store.pools import Scope
from awm.upkeep.catch_up import pending_checks
from awm.writing import embedding

_DEGRADED = "the server's models are off or not loaded, or its background work is failing"


def as_seen_by(engine: Engine, scope: Scope, whole: Health) -> Health:
    """Without the store's paths, and without counts of other people's work."""
    return replace(
        whole,
        store="",
        masked=None,
        degraded=whole.degraded and _DEGRADED,
        pending_embeddings=embedding.pending(engine, scope),
        pending_checks=pending_checks(engine, scope),
    )

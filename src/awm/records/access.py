"""Keys, and the trail that their use leaves."""

from dataclasses import dataclass
from datetime import datetime

# Requests a minute.
DEFAULT_RATE_LIMIT = 600


@dataclass(frozen=True, slots=True, kw_only=True)
class Key:
    """What a key allows. In `agents` and `workspaces`, a name that ends in `*` stands for all that begin so."""

    id: str
    name: str
    agents: tuple[str, ...]
    workspaces: tuple[str, ...]
    read_only: bool
    # Requests a minute, on each server.
    rate_limit: int | None
    created_at: datetime
    revoked_at: datetime | None = None
    # It may read these and not change them, even where `workspaces` has them too.
    read_only_workspaces: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class NewKey:
    """The `token` is shown this once: the store keeps only its hash."""

    key: Key
    token: str


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyUse:
    """One request. `action` is its route or tool, and holds none of the caller's text."""

    key_id: str
    at: datetime
    action: str
    status: int

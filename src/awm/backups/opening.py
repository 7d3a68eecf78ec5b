"""A store's database alone, with no models and no pool."""

from contextlib import closing

from awm.backups import shelf
from awm.errors import InvalidInput, NotFound
from awm.settings import Settings
from awm.store import open_database
from awm.store.database import Database


def existing(settings: Settings) -> closing[Database]:
    """A mistyped name must not pass for a sound, empty store."""
    if settings.incognito == "on":
        raise InvalidInput("AWM_INCOGNITO is set, so the memory is closed. Unset it, or set it to `read`.")
    if (store := shelf.store_file(settings)) and not store.exists():
        raise NotFound(f"There is no store at {store}. If there was, `awm backup --list` shows its backups.")
    return closing(open_database(settings.location))

"""SQL, and the indexes that are derived from the text."""

from awm.errors import InvalidInput, StoreError
from awm.settings import user_path
from awm.store.database import Database
from awm.store.sqlite import SqliteDatabase


def open_database(location: str) -> Database:
    """Opens a SQLite file or a PostgreSQL URL, creating or upgrading the store as needed."""
    if location == ":memory:":
        raise InvalidInput("A store is a file or a PostgreSQL URL. For a throwaway one, use a temporary folder.")
    scheme, is_url, _ = location.partition("://")
    if not is_url:
        return SqliteDatabase(user_path(location).absolute())
    if scheme not in ("postgresql", "postgres"):
        raise InvalidInput(f"A store is a file or a postgresql:// URL, not a {scheme}:// one.")
    try:
        from awm.store.postgres import PostgresDatabase
    except ImportError as error:
        raise StoreError(
            f"PostgreSQL needs an extra ({error.name} is missing): install agent-working-memory[postgres]."
        ) from error
    return PostgresDatabase(location)

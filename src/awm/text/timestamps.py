"""A time as the HTTP API, `--json` and an export write it."""

from datetime import datetime


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

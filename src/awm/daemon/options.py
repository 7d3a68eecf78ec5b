"""The settings that only the background server has."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from awm.errors import InvalidInput


@dataclass(frozen=True, kw_only=True)
class Options:
    port: int
    idle_seconds: int
    secret: str | None = field(repr=False)

    @classmethod
    def from_env(cls, environ: Mapping[str, str]) -> "Options":
        return cls(
            port=_integer(environ, "AWM_HOOK_PORT", 8401, 0, 65535),
            idle_seconds=_integer(environ, "AWM_IDLE_SECONDS", 1800, 1, 10**9),
            secret=environ.get("AWM_HOOK_SECRET", "").strip() or None,
        )


def _integer(environ: Mapping[str, str], name: str, default: int, least: int, most: int) -> int:
    value = environ.get(name, "").strip() or str(default)
    if not (value.isdecimal() and least <= int(value) <= most):
        raise InvalidInput(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)

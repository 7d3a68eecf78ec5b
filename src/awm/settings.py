"""Settings, read once at the entrance. Nothing below a door looks at the environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from awm.errors import InvalidInput

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

_OFF = ("0", "false", "no", "off", "none")
_ON = ("1", "true", "yes", "on")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`docs/configuration.md` describes each setting. A model is a hub name or a folder; `None` switches it off."""

    home: Path = field(default_factory=lambda: platformdirs.user_data_path("awm", appauthor=False))
    store: str | None = field(default=None, repr=False)
    agent: str | None = None
    workspace: str | None = None
    embed_model: str | None = DEFAULT_EMBEDDER
    model_cache: Path = field(default_factory=lambda: platformdirs.user_cache_path("awm", appauthor=False) / "models")
    api_key: str | None = field(default=None, repr=False)
    port: int = 8400

    @classmethod
    def from_env(cls, environ: Mapping[str, str] | None = None) -> "Settings":
        env = _Environment(os.environ if environ is None else environ)
        default = cls()
        api_key = env.text("AWM_API_KEY")
        return cls(
            home=env.path("AWM_HOME", default.home),
            store=env.store_url() or env.text("AWM_DB_PATH"),
            agent=env.text("AWM_AGENT_ID"),
            workspace=env.text("AWM_WORKSPACE"),
            embed_model=env.model("AWM_EMBED_MODEL", default.embed_model),
            model_cache=env.path("AWM_MODEL_CACHE", default.model_cache),
            # The original's clients spell "no key" this way.
            api_key=None if api_key == "NONE" else api_key,
            port=env.integer("AWM_PORT", default.port, most=65535),
        )

    @property
    def location(self) -> str:
        """The store's file or URL."""
        return self.store or str(self.home / "memory.db")


class _Environment:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables

    def text(self, name: str) -> str | None:
        return self._variables.get(name, "").strip() or None

    def path(self, name: str, default: Path) -> Path:
        value = self.text(name)
        return Path(value).expanduser() if value else default

    def model(self, name: str, default: str | None) -> str | None:
        value = self.text(name) or default
        return None if value is None or value.lower() in _OFF else value

    def switch(self, name: str, default: bool) -> bool:
        value = self.text(name)
        if value is not None and value.lower() not in _ON + _OFF:
            raise InvalidInput(f"{name} must be 1 or 0, not {value!r}.")
        return default if value is None else value.lower() in _ON

    def integer(self, name: str, default: int, most: int) -> int:
        value = self.text(name)
        if value is not None and not (value.isdecimal() and int(value) <= most):
            raise InvalidInput(f"{name} must be a whole number from 0 to {most}, not {value!r}.")
        return default if value is None else int(value)

    def store_url(self) -> str | None:
        url = self.text("AWM_STORE_URL")
        if url and "://" not in url:
            raise InvalidInput("AWM_STORE_URL must be a postgresql:// URL. For a file, set AWM_DB_PATH.")
        return url

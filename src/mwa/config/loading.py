"""Puts the settings together. The environment overrides a trusted project's files, and those the owner's own."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import tzlocal

from awm import Settings
from mwa.config.environment import Environment, read_variables, secrets_in
from mwa.config.home import CONFIG_NAME, Home, absolute
from mwa.config.schema import ConfigFile, Escalation, Models, Tools, read_document
from mwa.errors import ConfigError
from mwa.records import Limits

# One pool for every channel, so that what is told on one is known on the others.
DEFAULT_AGENT = "mwa-agent"


@dataclass(frozen=True, kw_only=True)
class Config:
    """`protected` lists the files and folders that no tool may read or write, whether or not they exist yet.

    `sources` are the config files that count, and `untrusted` is one that was passed over.
    """

    home: Home
    env: Environment = field(repr=False)
    memory: Settings
    models: Models
    tools: Tools
    escalation: Escalation
    limits: Limits
    daily_limits: Limits
    zone: ZoneInfo
    workspace: Path
    # The memory's workspace in which the owner asked it to share what it learns.
    share_in: str | None
    granted_roots: tuple[Path, ...]
    domain_pack: Path | None
    skill_folders: tuple[Path, ...]
    protected: tuple[Path, ...]
    sources: tuple[Path, ...]
    untrusted: Path | None
    max_concurrent: int
    http_timeout: timedelta
    approval_ttl: timedelta
    session_ttl: timedelta
    plan: bool
    fast_chat: bool
    entity_bridge: bool
    unattended_writes: bool


def load_config(environ: Mapping[str, str] | None = None, folder: Path | None = None) -> Config:
    """The settings for work in `folder`. It only reads, and is cheap enough to call for each run."""
    environ = os.environ if environ is None else environ
    home = Home.from_env(environ)
    if environ.get("MWA_CONFIG_PATH", "").strip() and home.config.is_dir():
        raise ConfigError(f"MWA_CONFIG_PATH must name a file, and {home.config} is a folder.")
    layers = [read_variables(home.env), environ]
    project = _project_config(home, folder)
    trusted = folder is not None and Settings.from_env(_joined(layers)).trusts(folder)
    files, private = [home.config], [home.folder, home.env, home.log, home.run_log]
    if project and trusted:
        files.append(project)
        private.append(project.with_name(".env"))
        layers.insert(1, read_variables(project.with_name(".env")))
    skills = [home.folder / "skills", *([folder / ".mwa" / "skills"] if folder and trusted else [])]
    private += [folder / CONFIG_NAME, folder / ".mwa"] if folder else []
    file = _read(files)
    servers = [given for server in file.tools.mcp_servers.values() for given in (server.env, server.headers)]
    secrets = [value for layer in (*layers, *servers) for value in secrets_in(layer) if "${" not in value]
    env = Environment(_joined(layers), secrets)
    memory = _memory_settings(env, file)
    store = [] if "://" in memory.location else [Path(memory.location + end) for end in ("", "-wal", "-shm")]
    pack = [absolute(env["MWA_DOMAIN_PACK"])] if "MWA_DOMAIN_PACK" in env else []
    private += [Path(env[name]) for name in ("MWA_GOOGLE_TOKEN", "MWA_MS_TOKEN") if name in env]
    limits = Limits(**file.limits.run.model_dump())
    return Config(
        home=home,
        env=env,
        memory=memory,
        models=file.models,
        tools=file.tools,
        escalation=file.escalation,
        limits=replace(limits, tokens=env.integer("MWA_MAX_TOKENS", 0) or limits.tokens),
        daily_limits=Limits(**file.limits.day.model_dump()),
        zone=ZoneInfo(file.timezone) if file.timezone else _local_zone(),
        share_in=env.get("MWA_WORKSPACE_SHARE") or file.awm.workspace,
        workspace=absolute(env.get("MWA_WORKSPACE") or file.workspace or _usual_workspace(home)),
        granted_roots=tuple(absolute(root) for root in file.tools.access.granted_roots),
        domain_pack=pack[0] if pack else None,
        skill_folders=tuple(skills),
        protected=tuple(dict.fromkeys(map(absolute, [*private, *files, memory.home, *store, *pack]))),
        sources=tuple(path for path in files if path.exists()),
        untrusted=None if trusted else project,
        max_concurrent=env.integer("MWA_MAX_CONCURRENT", 4, most=256),
        http_timeout=timedelta(milliseconds=env.integer("MWA_HTTP_TIMEOUT_MS", 15_000)),
        approval_ttl=timedelta(milliseconds=env.integer("MWA_APPROVAL_TTL_MS", 600_000)),
        session_ttl=timedelta(milliseconds=env.integer("MWA_SESSION_TTL_MS", 1_800_000)),
        plan=env.switch("MWA_PLAN", True),
        fast_chat=env.switch("MWA_FAST_CHAT", True),
        entity_bridge=env.switch("MWA_ENTITY_BRIDGE", True),
        unattended_writes=env.switch("MWA_ALLOW_UNATTENDED_WRITES", False),
    )


def _project_config(home: Home, folder: Path | None) -> Path | None:
    file = folder / CONFIG_NAME if folder else None
    return file if file and os.path.isfile(file) and file.resolve() != home.config else None  # noqa: PTH113


def _joined(layers: list[Mapping[str, str]]) -> dict[str, str]:
    return {name: value for layer in layers for name, value in layer.items() if value.strip()}


def _read(files: list[Path]) -> ConfigFile:
    merged: dict[str, Any] = {}
    for path in files:
        document = read_document(path)
        merged = _overlaid(merged, _anchored(ConfigFile.checked(document, path), path.parent))
    return ConfigFile.model_validate(merged)


def _anchored(file: ConfigFile, folder: Path) -> dict[str, Any]:
    """What the file sets, with its relative paths starting at the file."""
    document = file.model_dump(exclude_unset=True)
    if file.workspace:
        document["workspace"] = str(absolute(file.workspace, folder))
    if roots := file.tools.access.granted_roots:
        document["tools"]["access"]["granted_roots"] = [str(absolute(root, folder)) for root in roots]
    return document


def _overlaid(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    def value(key: str) -> object:
        both = isinstance(below.get(key), dict) and isinstance(above[key], dict) and "command" not in above[key]
        return _overlaid(below[key], above[key]) if both else above[key]

    return below | {key: value(key) for key in above}


def _memory_settings(env: Environment, file: ConfigFile) -> Settings:
    settings = Settings.from_env(env)
    return replace(
        settings,
        store=env.get("MWA_DB") or settings.store,
        agent=settings.agent or file.awm.agent or DEFAULT_AGENT,
        workspace=env.get("MWA_WORKSPACE_SHARE") or file.awm.workspace or settings.workspace,
    )


def _usual_workspace(home: Home) -> Path:
    """Beside the home and not in it, since no tool may enter the home."""
    return home.folder.with_name(f"{home.folder.name}-workspace")


def _local_zone() -> ZoneInfo:
    try:
        return ZoneInfo(tzlocal.get_localzone_name() or "UTC")
    except (LookupError, ValueError):  # The machine's zone has no name. Every confirmation says which is used.
        return ZoneInfo("UTC")

"""Routes for mail and chat accounts and MCP servers, and the webhooks, whose channel checks their signature."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from mwa.channels.chat import Setting, WebhookRequest
from mwa.config import Config, Environment, is_secret
from mwa.errors import AwmError, ConfigError, InvalidInput, NotFound
from mwa.mail import Mail
from mwa.models.providers import PROVIDERS
from mwa.records import Preset
from mwa.tools.catalog import Connector, add_server, connectors, disable_connector, enable_connector
from mwa.web.routes import CurrentSite, topic
from mwa.web.schemas import Body, Outcome, Reply
from mwa.web.site import Site

# Each service's title, its name in `POST /api/save`, and its variables.
MAIL = {
    "gmail": (
        "Gmail and Google Calendar",
        "google",
        (Setting("GOOGLE_CLIENT_ID", "Client ID"), Setting("GOOGLE_CLIENT_SECRET", "Client secret")),
    ),
    "outlook": (
        "Outlook",
        "microsoft",
        (
            Setting("MICROSOFT_CLIENT_ID", "Application (client) ID"),
            Setting("MICROSOFT_TENANT", "Directory (tenant) ID", "Only for one organization's app.", required=False),
        ),
    ),
}
connection_routes, soft_connection_routes = topic("connections"), topic("connections", soft=True)
hook_routes = APIRouter(include_in_schema=False)
ROUTERS = (connection_routes, soft_connection_routes, hook_routes)


_PACKAGE = re.compile(r"(?:@[a-z0-9][a-z0-9._-]*/)?([a-z0-9][a-z0-9._-]*)")
_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+(?:-[0-9A-Za-z.]+)?")
_NO_REVIEW = (
    "mwa does not review packages: a model's reading of one is no proof that it is safe. "
    "Add one only if you trust its publisher. Each use of its tools will ask you first."
)


class Access(Reply):
    preset: Preset
    granted_roots: list[str]


def access_of(config: Config) -> Access:
    return Access(preset=config.tools.access.preset, granted_roots=[str(root) for root in config.granted_roots])


class AccountField(Reply):
    """A secret's `value` is always empty."""

    name: str
    label: str
    hint: str
    required: bool
    secret: bool
    saved: bool
    value: str


class Account(Reply):
    """`which` is its name in `POST /api/save`. `problem` says why the last sign-in failed."""

    id: str
    which: str
    title: str
    kind: Literal["mail", "messaging"]
    state: Literal["unconfigured", "disconnected", "starting", "connected", "expired", "failed"]
    message: str
    problem: str | None = None
    steps: list[str]
    fields: list[AccountField]


def _accounts(site: Site) -> list[Account]:
    config = site.config()
    mail, found = Mail(config), []

    def add(name: str, status: object, settings: Sequence[Setting], **more: object) -> None:
        found.append(Account.of(status, id=name, fields=[_field(each, config.env) for each in settings], **more))

    for name, (title, which, settings) in MAIL.items():
        problem, steps = (sign_in := site.sign_ins.get(name)) and sign_in.problem, mail.steps(name)
        add(name, mail.status(name), settings, which=which, title=title, kind="mail", problem=problem, steps=steps)
    for name, chat in site.messengers.items():
        details = {"which": name, "title": chat.title, "kind": "messaging", "problem": None, "steps": chat.steps}
        add(name, chat.status(), chat.settings, **details)
    return found


def save_account(site: Site, which: str, given: Mapping[str, str | None]) -> str:
    for _, name, settings in MAIL.values():
        if name == which:
            site.save(_changes(site, settings, given))
            return "Saved."
    messenger = site.messenger(which)
    changes = _changes(site, messenger.settings, given)
    trial = site.variables_with(changes)
    try:
        message = messenger.check(trial)
    except AwmError as error:
        # A token that is not saved yet is known as a secret only here.
        raise ConfigError(trial.scrub(str(error))) from None
    site.save(changes)
    site.restart(which)
    return trial.scrub(message)


def _disconnect(site: Site, name: str) -> None:
    if name in MAIL:
        Mail(site.config()).disconnect(name)
        site.sign_ins.pop(name, None)
    else:
        site.save({setting.name: None for setting in site.messenger(name).settings})
        site.restart(name)


def _changes(site: Site, settings: Sequence[Setting], given: Mapping[str, str | None]) -> dict[str, str | None]:
    """Only an account's own variables can be set, so no request can point its token at another address."""
    env, changes = site.config().env, dict[str, str | None]()
    for setting in settings:
        value = given.get(setting.name)
        if value is not None and (value.strip() or not is_secret(setting.name)):
            changes[setting.name] = value.strip() or None
        if setting.required and not changes.get(setting.name, env.get(setting.name)):
            raise InvalidInput(f"Fill in “{setting.label}”.")
    site.require_changeable(changes)
    return changes


def _field(setting: Setting, env: Environment) -> AccountField:
    secret, saved = is_secret(setting.name), setting.name in env
    return AccountField.of(setting, secret=secret, saved=saved, value="" if secret else env.get(setting.name, ""))


class Connections(Reply):
    gmail: bool
    outlook: bool
    telegram: bool
    accounts: list[Account]
    access: Access
    external_install: bool
    connectors: list[Connector]


@connection_routes.get("/connections")
def connections(site: CurrentSite) -> Connections:
    config, listed = site.config(), _accounts(site)
    connected = {account.id for account in listed if account.state == "connected"}
    return Connections(
        gmail="gmail" in connected,
        outlook="outlook" in connected,
        telegram="telegram" in connected,
        accounts=listed,
        access=access_of(config),
        external_install=config.tools.install_policy == "review-required",
        connectors=connectors(config),
    )


class Change(Body):
    """`finish-sign-in` takes the `url` to which the service sent the browser back, if that page did not load."""

    action: Literal[
        "enable-connector",
        "disable-connector",
        "save-secret",
        "review-external",
        "approve-external",
        "connect-gmail",
        "connect-outlook",
        "finish-sign-in",
        "disconnect",
    ]
    id: str = ""
    env: str = ""
    value: str = ""
    source: str = ""
    version: str = ""
    readonly: bool = False
    url: str = ""


class Changed(Outcome):
    """`url` is the service's sign-in page."""

    url: str | None = None


@soft_connection_routes.post("/connections")
def change_connection(site: CurrentSite, body: Change) -> Changed:
    config = site.config()
    match body.action:
        case "enable-connector":
            enable_connector(config, body.id)
        case "disable-connector":
            disable_connector(config, body.id)
        case "save-secret":
            _save_secret(site, body.env, body.value)
        case "review-external":
            return Changed(ok=False, message=_NO_REVIEW)
        case "approve-external":
            _add_package(config, body.source.strip(), body.version.strip())
        case "connect-gmail" | "connect-outlook":
            service = body.action.removeprefix("connect-")
            site.sign_ins[service] = Mail(config).sign_in(service, read_only=body.readonly)
            return Changed(url=site.sign_ins[service].url)
        case "finish-sign-in":
            if body.id not in site.sign_ins:
                raise NotFound("No sign-in is under way. Start it again.")
            site.sign_ins[body.id].finish(body.url)
        case "disconnect":
            _disconnect(site, body.id)
    return Changed()


def _save_secret(site: Site, name: str, value: str) -> None:
    """Any other variable could move a provider's address, or take the password away."""
    wanted = {secret for each in connectors(site.config()) for secret in each.secrets}
    providers = {variable for each in PROVIDERS.values() for variable in (each.key, each.base_url)}
    if name not in wanted - providers or name.startswith(("MWA_", "AWM_")) or name.endswith("_BASE_URL"):
        raise InvalidInput("No connector uses that variable, so it cannot be saved here.")
    site.save({name: value.strip() or None})


def _add_package(config: Config, source: str, version: str) -> None:
    if not (package := _PACKAGE.fullmatch(source)):
        raise InvalidInput("That is not the name of an npm package. One looks like @maker/server-name.")
    if not _VERSION.fullmatch(version):
        raise InvalidInput("Give an exact version, such as 1.4.2, so that the program cannot change unseen.")
    add_server(config, re.sub(r"[._]+", "-", package[1])[:32], "npx", ["-y", f"{source}@{version}"])


@hook_routes.post("/hooks/{name}")
async def hook(site: CurrentSite, name: str, request: Request) -> Response:
    messenger = site.messenger(name)
    query = request.scope["query_string"].decode("latin-1")
    receipt = await run_in_threadpool(
        messenger.receive, WebhookRequest(query, dict(request.headers), await request.body())
    )
    return Response(receipt.body, receipt.status, media_type=receipt.media_type)

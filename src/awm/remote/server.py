"""The server's end: runs one verb in the caller's view."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from awm import validation
from awm.errors import InvalidInput
from awm.memory import Memory
from awm.remote import codec
from awm.remote.client import RemoteMemory
from awm.remote.support import Visit
from awm.remote.verbs import SUPPORT, Verb, catalogue
from awm.store import pools
from awm.store.pools import RemoteScope, Workplace
from awm.write import notes


def offered(name: str) -> Verb:
    verb = catalogue().get(name)
    if verb is None or not verb.carried:
        raise InvalidInput("This server does not offer that verb. If your awm is newer than the server's, upgrade it.")
    return verb


def run(view: Memory, visit: Visit, verb: Verb, arguments: Mapping[str, Any]) -> Any:
    """`view` is already limited by the caller's key. The result is ready for JSON."""
    if isinstance(view, RemoteMemory):
        raise InvalidInput("This server keeps no store of its own. Set AWM_URL to the one that does.")
    memory, (first, *rest) = _visited(view, visit), verb.name.split(".")
    start = SUPPORT[first](memory._engine, memory._scope) if first in SUPPORT else getattr(memory, first)
    found = reduce(getattr, rest, start)
    return codec.encode("result", found if verb.is_property else found(**verb.decoded(arguments)))


def _visited(view: Memory, visit: Visit) -> Memory:
    """The view that the caller's folder and settings would give it, if the store were on its own machine."""
    memory = view.read_only() if visit.read_only else copy.copy(view)
    scope, personal = memory._scope, None if visit.personal is None else validation.name("personal", visit.personal)
    workplace = visit.workplace and _checked(visit.workplace)
    if workplace and personal and scope.agent and scope.pools and scope.allows_workspace(personal):
        scope = replace(scope, pools=tuple(sorted({*scope.pools, pools.pool_name(scope.agent, personal)})))
    memory._known_scope = RemoteScope(**vars(scope), workplace=workplace if personal else None)
    memory._engine = engine = copy.copy(memory._engine)
    engine.settings = replace(engine.settings, personal=personal, capture=engine.settings.capture and visit.capture)
    return memory


def _checked(workplace: Workplace) -> Workplace:
    branch = workplace.branch and notes.clean_text("branch", workplace.branch, validation.MAX_CONCEPT_CHARS)
    return replace(workplace, branch=branch)

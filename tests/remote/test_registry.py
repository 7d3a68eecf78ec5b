"""Every verb is declared, and the declaration is all that its other forms need."""

from collections.abc import Iterable
from dataclasses import is_dataclass
from datetime import datetime
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import pytest
from typing_extensions import is_typeddict

from awm import Memory, StoreError
from awm.api.registry import VERBS
from awm.asynchronous import members
from awm.remote.server import GROUPS


def public(owner, prefix=""):
    for name, (kind, returns) in members(owner).items():
        if kind == "group":
            yield from public(returns, f"{name}.")
        elif kind != "view":
            yield prefix + name


def is_plain(hint, seen=frozenset()):
    """Whether values of this type can cross the wire. A path cannot, nor can a function."""
    origin = get_origin(hint) or hint
    if (
        hint in (Any, object, None, NoneType, ...)
        or origin in (str, bool, int, float, datetime)
        or origin is Literal
        or origin in seen
    ):
        return True
    if is_dataclass(origin) or is_typeddict(origin):
        return all(is_plain(each, seen | {origin}) for each in get_type_hints(origin).values())
    holds_others = origin in (Union, UnionType) or (isinstance(origin, type) and issubclass(origin, Iterable))
    return holds_others and bool(get_args(hint)) and all(is_plain(each, seen) for each in get_args(hint))


def test_every_public_verb_is_declared_under_the_name_that_reaches_it():
    reached = {*public(Memory), *(name for group, kind in GROUPS.items() for name in public(kind, f"{group}."))}

    assert reached ^ VERBS.keys() == {"agent", "key", "personal"}, "Declare each with @verb."


def test_a_verb_that_runs_on_the_server_takes_and_returns_plain_records():
    plain = {name for name, verb in VERBS.items() if all(map(is_plain, [*verb.hints.values(), verb.result]))}

    assert {name for name, verb in VERBS.items() if verb.runs == "server"} - plain == set()
    assert "sync" not in plain


def test_only_an_unanswered_change_warns_that_it_may_have_been_made(connect, gateway, name):
    hive = connect(url=gateway.url, agent=name).hive
    gateway.reply = lambda *_: "drop"

    with pytest.raises(StoreError, match="may have been made"):
        hive.check_in(name)
    with pytest.raises(StoreError, match=r"did not answer \(.*\)\.$"):
        hive.workers()

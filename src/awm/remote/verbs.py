"""Every verb of `Memory`, and where it runs when the memory is on a server. One that is not named here is refused."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, get_args

from awm.api import Group
from awm.engine import Progress
from awm.errors import InvalidInput
from awm.ingest.intake import Intake
from awm.memory import Memory
from awm.remote import codec
from awm.remote.support import Desk

# A server offers these two besides the public verbs, for the ones that begin on the client.
SUPPORT: dict[str, Any] = {"desk": Desk, "intake": Intake}

# On the server, and harmless to repeat.
READS = frozenset(
    """
    was_forgotten get embedding recall why search history associations stats metrics activity health agents pools
    tasks.next tasks.list checkpoints.get checkpoints.restore checkpoints.list conversations.awaiting conversations.log
    conversations.brief conversations.list conversations.turns conversations.search conversations.get
    conversations.look_up conversations.retention pins.list guards.list
    conflicts.list records.latest_by_tag records.top_by records.resolve
    transfer.lines transfer.snapshot keys.list keys.audit hive.enabled
    desk.greet intake.documents intake.texts intake.bookmark intake.predates_turns
    """.split()  # noqa: SIM905
)
# On the server. All of the hive is, as it has no use for a file.
CHANGES = frozenset(
    """
    write write_many prime learn feedback supersede supersede_concept retract promote forget consolidate catch_up
    reindex tasks.add tasks.update checkpoints.save checkpoints.delete
    conversations.start conversations.before_tool conversations.compacted conversations.checkpoint
    conversations.after_failure conversations.record conversations.set_retention
    conversations.checkpoint_active pins.add pins.remove guards.add guards.remove conflicts.confirm conflicts.dismiss
    records.next_sequence sleep.evict sleep.decay_edges sleep.time_warp keys.create keys.revoke hive.*
    desk.anchor desk.receive desk.tie intake.follow intake.relink intake.commits intake.turns intake.set_bookmark
    """.split()  # noqa: SIM905
)
# Views, and what reads or writes the caller's files.
ON_CLIENT = frozenset(
    """
    agent personal key scoped in_folder unscoped with_key read_only once close
    ingest survey load transfer.export transfer.load transfer.merge transfer.tie
    """.split()  # noqa: SIM905
)
BACKUPS_STAY = (
    "Backups and checks work on the store itself, and this memory is on a server. Run them on the server's machine. "
    "For a copy of what you can see, use `awm export`."
)
REFUSED = {
    **dict.fromkeys(("backups.create", "backups.restore", "backups.check", "backups.list"), BACKUPS_STAY),
    "sync": "A sync changes the folder and the store together, and this memory is on a server. "
    "Use `awm ingest` to read the folder, or `awm export --markdown` to write the notes out.",
}


@dataclass(frozen=True)
class Verb:
    """`function` is the method, or a property's getter."""

    name: str
    function: Callable[..., Any]
    is_property: bool

    @cached_property
    def carried(self) -> bool:
        listed = self.name in READS or bool({self.name, self.name.partition(".")[0] + ".*"} & CHANGES)
        return listed and all(map(codec.is_plain, [*self._hints.values(), self.result]))

    @property
    def result(self) -> Any:
        return codec.hints_of(self.function)["return"]

    def by_name(self, positional: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that a call gave. A wrong call is a `TypeError`, as it is for any function."""
        given = self._signature.bind(None, *positional, **keywords).arguments
        given |= given.pop(self._rest, {})
        return {name: value for name, value in given.items() if name not in ("self", *self._callbacks)}

    def given_or_default(self, name: str, given: Mapping[str, Any]) -> Any:
        parameter = self._signature.parameters.get(name)
        return given.get(name, parameter and parameter.default)

    def decoded(self, given: Mapping[str, Any]) -> dict[str, Any]:
        unknown = given.keys() - self._hints.keys()
        if unknown and (not self._rest or unknown & self._signature.parameters.keys()):
            raise InvalidInput(f"This server's {self.name} takes no {min(unknown)[:40]}. Upgrade awm on the server.")
        try:
            self._signature.bind(None, **given)
        except TypeError as error:
            raise InvalidInput(f"{self.name} is {error}.") from error
        return codec.named(self._hints, given, strict=True)

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def _rest(self) -> str:
        """The name of its `**` parameter, if it has one."""
        return next((each.name for each in self._signature.parameters.values() if each.kind is each.VAR_KEYWORD), "")

    @cached_property
    def _callbacks(self) -> list[str]:
        return [name for name, hint in codec.hints_of(self.function).items() if hint == Progress | None]

    @cached_property
    def _hints(self) -> dict[str, Any]:
        hints = dict(codec.hints_of(self.function))
        for unpacked in get_args(hints.pop(self._rest, None)):
            # An option that is null is left at its default.
            hints |= {name: hint | None for name, hint in codec.hints_of(unpacked).items()}
        return {name: hint for name, hint in hints.items() if name not in ("return", *self._callbacks)}


@cache
def catalogue() -> dict[str, Verb]:
    roots = [_all_of(Memory, ""), *(_all_of(kind, f"{name}.") for name, kind in SUPPORT.items())]
    return {verb.name: verb for root in roots for verb in root}


def members(owner: type, prefix: str) -> Iterator[tuple[str, Verb | type[Group]]]:
    """A class's public verbs, and the groups that hang from it."""
    for name, member in inspect.getmembers_static(owner):
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if name.startswith("_") or not inspect.isfunction(function):
            continue
        result, is_property = codec.hints_of(function).get("return"), function is not member
        is_group = is_property and inspect.isclass(result) and issubclass(result, Group)
        yield name, result if is_group and result else Verb(prefix + name, function, is_property)


def _all_of(owner: type, prefix: str) -> Iterator[Verb]:
    for name, member in members(owner, prefix):
        yield from [member] if isinstance(member, Verb) else _all_of(member, f"{prefix}{name}.")

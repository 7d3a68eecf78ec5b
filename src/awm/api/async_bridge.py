"""Derives the awaitable form of `Memory` and of its groups, so that no signature or rule is written twice."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, Literal, Self, get_origin

from awm.api import Group

Kind = Literal["verb", "view", "stream", "value", "group"]

_END = object()


class Mirror:
    """Stands for an object that may be touched only off the loop. Even reaching it may read a disk or a network."""

    _reach: Callable[[], Any]

    @classmethod
    def _over(cls, reach: Callable[[], Any]) -> Self:
        made = cls.__new__(cls)
        made._reach = reach
        return made


def members(original: type) -> dict[str, tuple[Kind, Any]]:
    """Each public member that is mirrored, with its kind and what it returns."""
    found: dict[str, tuple[Kind, Any]] = {}
    for name, member in inspect.getmembers(original):
        if name.startswith("_") or (name == "close" and not issubclass(original, Group)):
            continue
        returns: Any = inspect.get_annotations(getattr(member, "fget", member), eval_str=True)["return"]
        if isinstance(member, property):
            found[name] = "group" if inspect.isclass(returns) and issubclass(returns, Group) else "value", returns
        elif inspect.isclass(origin := get_origin(returns)) and issubclass(origin, Iterator):
            found[name] = "stream", returns
        else:
            found[name] = "view" if returns is Self else "verb", returns
    return found


@cache
def mirror(original: type) -> type[Mirror]:
    body: dict[str, Any] = {"__doc__": original.__doc__, "__module__": __package__}
    for name, (kind, returns) in members(original).items():
        member = getattr(original, name)
        if kind == "group":
            body[name] = property(_group(name, mirror(returns)), doc=returns.__doc__)
        elif kind == "value":
            body[name] = property(_value(name), doc=member.__doc__)
        else:
            body[name] = wraps(member)({"verb": _verb, "view": _view, "stream": _stream}[kind](name))
    return type(f"Async{original.__name__}", (Mirror,), body)


def _verb(name: str) -> Callable[..., Any]:
    async def verb(self: Mirror, /, *args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(lambda: getattr(self._reach(), name)(*args, **kwargs))

    return verb


def _view(name: str) -> Callable[..., Any]:
    async def view(self: Mirror, /, *args: Any, **kwargs: Any) -> Mirror:
        made = await _verb(name)(self, *args, **kwargs)
        return self._over(lambda: made)

    return view


def _stream(name: str) -> Callable[..., Any]:
    async def stream(self: Mirror, /, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
        def items() -> Generator[Any, None, None]:
            yield from getattr(self._reach(), name)(*args, **kwargs)

        loop, source = asyncio.get_running_loop(), items()
        # With one thread, closing waits for a step whose caller was cancelled.
        thread = ThreadPoolExecutor(1, "awm-stream")
        try:
            while (item := await loop.run_in_executor(thread, next, source, _END)) is not _END:
                yield item
        finally:
            closing = loop.run_in_executor(thread, source.close)
            thread.shutdown(wait=False)
            await asyncio.shield(closing)

    return stream


def _value(name: str) -> Callable[[Mirror], Any]:
    return lambda self: asyncio.to_thread(lambda: getattr(self._reach(), name))


def _group(name: str, group: type[Mirror]) -> Callable[[Mirror], Mirror]:
    return lambda self: group._over(lambda: getattr(self._reach(), name))

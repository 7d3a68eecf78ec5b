"""The same verbs, for programs that run an event loop."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self

from awm.api.async_verbs import AsyncVerbs
from awm.errors import InvalidInput, StoreError
from awm.memory import Memory

P = ParamSpec("P")


def _with_arguments_of(
    original: Callable[P, Memory],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    """For type checkers and for `help`."""
    return wraps(inspect.getattr_static(original, "__init__"), assigned=())


class _Opener:
    """Opens the memory once, in whichever thread first needs it. After a failure, the next call tries again."""

    def __init__(self, open_memory: Callable[[], Memory]) -> None:
        self._open = open_memory
        self._lock = threading.Lock()
        self._memory: Memory | None = None
        self._closed = False

    def __call__(self) -> Memory:
        with self._lock:
            if self._closed:
                raise StoreError("The memory is closed. Open it again.")
            if self._memory is None:
                self._memory = self._open()
            return self._memory

    def close(self) -> None:
        with self._lock:
            memory, self._memory, self._closed = self._memory, None, True
        if memory is not None:
            memory.close()


class AsyncMemory(AsyncVerbs):
    """`Memory`, with the same arguments, verbs and groups. Each call is awaited, and runs in a thread.

    The store is opened by `async with`, or by the first call. A call that is cancelled may still take effect.
    """

    _reach: Callable[[], Memory]

    @_with_arguments_of(Memory)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if args and isinstance(args[0], Memory):
            raise InvalidInput("For a memory that is open already, use AsyncMemory.of(memory).")
        inspect.signature(Memory.__init__).bind(self, *args, **kwargs)
        self._reach = _Opener(partial(Memory, *args, **kwargs))

    @classmethod
    def of(cls, memory: Memory) -> Self:
        """A view of an open memory, which its owner closes."""
        return cls._over(lambda: memory)

    async def synchronous(self) -> Memory:
        """The memory underneath, for code that takes a `Memory`."""
        return await asyncio.to_thread(self._reach)

    async def close(self) -> None:
        """Closes the store, for its views too. Closing a view does nothing."""
        if isinstance(self._reach, _Opener):
            await asyncio.shield(asyncio.to_thread(self._reach.close))

    async def __aenter__(self) -> Self:
        try:
            await self.synchronous()
        except asyncio.CancelledError:
            # The thread goes on opening it, and nobody else would close it.
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

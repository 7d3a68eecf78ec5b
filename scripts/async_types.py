"""Writes the types of `AsyncMemory`. Run it after adding a verb or a group to `Memory`."""

from pathlib import Path

from awm import Memory, api, asynchronous

STUB = Path(api.__file__).with_name("async_verbs.pyi")

HEAD = """\
# Written by scripts/async_types.py. It holds only names: each signature is taken from the original.
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

{imports}

_P = ParamSpec("_P")
_R = TypeVar("_R")
_S = TypeVar("_S")

class _Verb(Generic[_P, _R]):
    def __init__(self, original: Callable[Concatenate[Any, _P], _R]) -> None: ...
    def __get__(self, instance: Any, owner: Any) -> Callable[_P, Coroutine[Any, Any, _R]]: ...

class _View(Generic[_P]):
    def __init__(self, original: Callable[Concatenate[Memory, _P], object]) -> None: ...
    def __get__(self, instance: _S, owner: Any) -> Callable[_P, Coroutine[Any, Any, _S]]: ...

class _Stream(Generic[_P, _R]):
    def __init__(self, original: Callable[Concatenate[Any, _P], Iterator[_R]]) -> None: ...
    def __get__(self, instance: Any, owner: Any) -> Callable[_P, AsyncGenerator[_R]]: ...

class _Value(Generic[_R]):
    def __init__(self, example: _R) -> None: ...
    def __get__(self, instance: Any, owner: Any) -> Coroutine[Any, Any, _R]: ...

def _an(original: type[_S]) -> _S: ...
"""


def stub() -> str:
    originals, classes = [Memory], []
    for original in originals:
        owner = original.__name__
        lines = [f"class Async{'Verbs' if original is Memory else owner}(Mirror):"]
        for name, (kind, returns) in asynchronous.members(original).items():
            if kind == "group":
                originals += [returns] * (returns not in originals)
                lines += ["    @property", f"    def {name}(self) -> Async{returns.__name__}: ..."]
            else:
                source = f"_an({owner})" if kind == "value" else owner
                lines.append(f"    {name} = _{kind.title()}({source}.{name})")
        classes.append("\n".join(lines) + ("" if lines[1:] else " ..."))
    homes: dict[str, list[str]] = {}
    for each in sorted([asynchronous.Mirror, *originals], key=lambda each: (each.__module__, each.__name__)):
        homes.setdefault(each.__module__, []).append(each.__name__)
    imports = "\n".join(f"from {module} import {', '.join(names)}" for module, names in homes.items())
    return HEAD.format(imports=imports) + "\n" + "\n\n".join(classes) + "\n"


if __name__ == "__main__":
    STUB.write_text(stub())

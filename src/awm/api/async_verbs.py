"""The verbs of `Memory`, awaitable. `async_verbs.pyi` names them for type checkers."""

from awm.api.async_bridge import mirror
from awm.memory import Memory

AsyncVerbs = mirror(Memory)

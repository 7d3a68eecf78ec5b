"""The rarer verbs, in groups that hang from `Memory`, such as `memory.tasks`.

What every group of verbs has.
"""

from awm.engine import Engine
from awm.store.pools import Scope


class Group:
    def __init__(self, engine: Engine, scope: Scope) -> None:
        self._engine = engine
        self._scope = scope

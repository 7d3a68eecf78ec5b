"""The rarer verbs, in groups that hang from `Memory`, such as `memory.tasks`."""

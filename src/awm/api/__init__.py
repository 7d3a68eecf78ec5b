"""The rarer verbs, in groups that hang from `Memory`, and the registry in which every verb is declared."""

"""A memory on a team's server. Its verbs and their wire follow from the declarations in `awm.api.registry`."""

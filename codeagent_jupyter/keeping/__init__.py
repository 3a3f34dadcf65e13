"""A conversation as plain cells that need no agent, for `%agent keep` and `%agent export`."""

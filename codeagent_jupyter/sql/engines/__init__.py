"""One `Engine` for each kind of source."""

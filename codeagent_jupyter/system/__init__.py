"""What the operating system does for us: atomic files, child processes, globs and the worker loop."""

"""Run by every interpreter that a test starts: tests/conftest.py puts this folder on PYTHONPATH.

Most live for a second or two, and would spend a quarter of it searching freshly imported modules for garbage.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)

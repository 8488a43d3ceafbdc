"""This module fills the cache of compiled loops from two child processes.

That is four times as fast as compiling in place, and the compiler's memory is freed when they exit.
"""

import atexit
import os
import subprocess
import sys
import threading

# This is set once filling has been tried, and in the children, which must not start others.
is_done = threading.Event()


def fill_cache() -> None:
    """Fill the cache, at most once in a process. A loop that is still missing is compiled where it is needed."""
    if is_done.is_set():
        return
    is_done.set()
    command = [sys.executable, "-P", "-m", "argand.engine.compiling"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}  # to find this copy of the code
    children = [  # A new session keeps Ctrl-C from them, so that only this process reports it.
        subprocess.Popen([*command, share], stdin=subprocess.DEVNULL, env=environment, start_new_session=True)
        for share in "01"
    ]
    for child in children:
        atexit.register(child.kill)
    for child in children:
        child.wait()

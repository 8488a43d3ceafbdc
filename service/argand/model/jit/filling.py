"""Fills the cache from two other processes, which is four times as fast, and the compiler's memory leaves with them."""

import atexit
import os
import subprocess
import sys
import threading

is_done = threading.Event()


def fill_cache() -> None:
    """It is tried once. What is still missing afterwards is compiled where it is needed."""
    if is_done.is_set():
        return
    is_done.set()
    command = [sys.executable, "-P", "-m", "argand.engine.compiling"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}  # to find this copy of the code
    children = [  # out of reach of Ctrl-C, which is for this process to report
        subprocess.Popen([*command, share], stdin=subprocess.DEVNULL, env=environment, start_new_session=True)
        for share in "01"
    ]
    for child in children:
        atexit.register(child.kill)
    for child in children:
        child.wait()

"""Loads the compiled model for a command that runs an event loop."""

import asyncio
import gc
import sys
import threading
from collections.abc import Awaitable
from concurrent.futures import Future

from argand.model.compiling import compile_kernels
from argand.model.jit.cache import can_be_kept


async def load_kernels(stopping: asyncio.Event) -> None:
    """Get the model ready before the loop needs it, since compiling there would stop its heartbeats.

    A child fills Numba's cache, so the compiler's 100 MB leave with it.
    """
    if can_be_kept():
        command = (sys.executable, "-P", "-m", compile_kernels.__module__)
        child = await asyncio.create_subprocess_exec(*command, start_new_session=True)
        if not await _finishes(child.wait(), stopping):
            child.kill()
            await child.wait()
            return
    # On a thread that does not hold up the exit, since with no cache this is the whole compile.
    loaded: Future[None] = Future()
    threading.Thread(target=_load, args=(loaded,), daemon=True).start()
    if await _finishes(asyncio.wrap_future(loaded), stopping):
        loaded.result()
    gc.freeze()  # what is loaded by now lives for ever, and need not be searched again


def _load(loaded: Future[None]) -> None:
    loaded.set_running_or_notify_cancel()
    try:
        compile_kernels()
        loaded.set_result(None)
    except Exception as error:
        loaded.set_exception(error)


async def _finishes(work: Awaitable[object], stopping: asyncio.Event) -> bool:
    waits = [asyncio.ensure_future(work), asyncio.ensure_future(stopping.wait())]
    done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()
    return waits[0] in done

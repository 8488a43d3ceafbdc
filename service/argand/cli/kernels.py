"""This module loads the model's compiled kernels without blocking a command's event loop."""

import asyncio
import gc
import threading
from collections.abc import Awaitable
from concurrent.futures import Future

from argand.engine.compiling import compile_kernels
from argand.model.settings import ModelSettings


async def load_kernels(model: ModelSettings, stopping: asyncio.Event) -> None:
    """Compile or load the kernels, and return early if `stopping` is set.

    Compiling on first use would block the event loop, and so stop its heartbeats.
    """
    # The thread is a daemon, so that a compilation does not delay the exit.
    loaded: Future[None] = Future()
    threading.Thread(target=_load, args=(model, loaded), daemon=True).start()
    if await _finishes(asyncio.wrap_future(loaded), stopping):
        loaded.result()
    gc.freeze()  # What is loaded by now is never freed, so the garbage collector need not scan it again.


def _load(model: ModelSettings, loaded: Future[None]) -> None:
    loaded.set_running_or_notify_cancel()
    try:
        compile_kernels(has_window=bool(model.window))
        loaded.set_result(None)
    except Exception as error:
        loaded.set_exception(error)


async def _finishes(work: Awaitable[object], stopping: asyncio.Event) -> bool:
    """Wait for the work or for `stopping`, and say whether the work finished."""
    waits = [asyncio.ensure_future(work), asyncio.ensure_future(stopping.wait())]
    done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()
    return waits[0] in done

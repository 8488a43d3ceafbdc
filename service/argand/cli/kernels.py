"""Loads the compiled model for a command that runs an event loop."""

import asyncio
import gc
import threading
from collections.abc import Awaitable
from concurrent.futures import Future

from argand.engine.compiling import compile_kernels
from argand.model.settings import ModelSettings


async def load_kernels(model: ModelSettings, stopping: asyncio.Event) -> None:
    """Get the model ready before the loop needs it, since compiling there would stop its heartbeats."""
    # On a thread that does not hold up the exit.
    loaded: Future[None] = Future()
    threading.Thread(target=_load, args=(model, loaded), daemon=True).start()
    if await _finishes(asyncio.wrap_future(loaded), stopping):
        loaded.result()
    gc.freeze()  # what is loaded by now lives for ever, and need not be searched again


def _load(model: ModelSettings, loaded: Future[None]) -> None:
    loaded.set_running_or_notify_cancel()
    try:
        compile_kernels(has_window=bool(model.window))
        loaded.set_result(None)
    except Exception as error:
        loaded.set_exception(error)


async def _finishes(work: Awaitable[object], stopping: asyncio.Event) -> bool:
    waits = [asyncio.ensure_future(work), asyncio.ensure_future(stopping.wait())]
    done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()
    return waits[0] in done

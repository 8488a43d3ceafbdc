"""Loads the compiled model for a command that runs an event loop."""

import asyncio
import gc
import sys

from argand.model.online_map import compile_kernels


async def load_kernels(stopping: asyncio.Event) -> None:
    """Get the model ready before the loop needs it, since compiling there would stop its heartbeats.

    A child fills Numba's cache, so the compiler's 100 MB leave with it.
    """
    code = f"from {compile_kernels.__module__} import compile_kernels; compile_kernels()"
    child = await asyncio.create_subprocess_exec(sys.executable, "-P", "-c", code, start_new_session=True)
    waits = [asyncio.create_task(child.wait()), asyncio.create_task(stopping.wait())]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    waits[1].cancel()
    if child.returncode is None:
        child.kill()
        await child.wait()
    else:
        compile_kernels()
    gc.freeze()  # what is loaded by now lives for ever, and need not be searched again

"""These helpers stop a long-running process in good order."""

import asyncio
from collections.abc import Callable, Collection, Coroutine


async def serve_until(
    stop: asyncio.Event,
    serve: Coroutine[object, object, None],
    under_way: Callable[[], Collection[asyncio.Task[None]]],
    deadline_s: float,
) -> None:
    """Run `serve` until it ends or `stop` is set, and then give the tasks `under_way` a deadline to finish."""
    serving, stopping = asyncio.create_task(serve), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
        if tasks := under_way():
            await asyncio.wait(tasks, timeout=deadline_s)
    finally:
        await cancel(serving, stopping)
    if not serving.cancelled():
        serving.result()


async def cancel(*tasks: asyncio.Task[object]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)

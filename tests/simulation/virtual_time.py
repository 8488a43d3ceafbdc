"""This event loop jumps to its next timer instead of waiting, and can pause all tasks of one simulated process."""

import asyncio
from contextvars import ContextVar

RUNNING_IN = ContextVar("the process that a callback belongs to", default=None)


class Process:
    def __init__(self, name):
        self.name = name
        self.is_dead = False
        self.held = None  # while paused, the callbacks that have fallen due

    def pause(self):
        self.held = self.held or []

    def resume(self):
        asyncio.get_running_loop()._ready.extend(self.held or ())
        self.held = None


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now_s = 0.0
        self._selector = self
        self._tasks = []

    def create_task(self, coroutine, **options):
        self._tasks.append(task := super().create_task(coroutine, **options))
        return task

    def unseen_failures(self):
        """Return the errors that no task looked at, which asyncio would log only when it collected the garbage."""
        return [task.exception() for task in self._tasks if task._log_traceback]

    def time(self):
        return self._now_s

    def select(self, timeout_s):
        assert timeout_s is not None, "deadlock: every task waits, and no timer is set"
        self._now_s += timeout_s

    def _process_events(self, events):
        """There are no sockets."""

    def call_soon(self, callback, *args, context=None):
        return self._pausable(super().call_soon, (), callback, args, context)

    def call_at(self, when, callback, *args, context=None):
        return self._pausable(super().call_at, (when,), callback, args, context)

    def _pausable(self, schedule, when, callback, args, context):
        def run():
            if (process := RUNNING_IN.get()) and process.held is not None:
                process.held.append(handle)
            else:
                callback(*args)

        handle = schedule(*when, run, context=context)
        return handle

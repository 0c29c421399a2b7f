"""The asyncio loop on which workers have `async def` handlers run."""

import asyncio
import contextvars
import functools
import logging
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any, TypeVar

from kit.runtime import TransientError
from kit.runtime.threads import Threads

log = logging.getLogger(__name__)

T = TypeVar("T")

SPARE_THREADS = 32  # for `to_thread`, besides one for each worker
WIND_UP = 2.0  # how long the tasks that are left over get, once they are cancelled

# The calls that the present sync has handed to threads.
_calls: contextvars.ContextVar[set[Future[Any]]] = contextvars.ContextVar("calls")


class EventLoop:
    """Nothing is made until a coroutine comes. After `start`, the loop has a thread, and `to_thread` a pool.

    Without `start`, whoever waits runs the loop, and between its turns each `to_thread` call. So a test has no
    threads, and the same order every time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._threads: Threads | None = None
        self._thread: threading.Thread | None = None
        self._workers = 0
        self._closed = False
        self._turns: deque[Callable[[], None]] = deque()  # without `start`, the calls that wait

    def start(self, threads: Threads, workers: int) -> None:
        self._threads, self._workers = threads, workers

    def finish(self, awaitable: Awaitable[T]) -> T:
        """In the caller's context. It also waits for what that has handed to threads, which nothing can cancel."""
        if self._threads is None and _is_in_a_loop():
            return self._finish_aside(awaitable)
        outcome: Future[T] = Future()
        calls: set[Future[Any]] = {outcome}
        context = contextvars.copy_context()
        context.run(_calls.set, calls)
        with self._lock:
            loop = self._opened()
            loop.call_soon_threadsafe(loop.create_task, self._await(awaitable, outcome), context=context)
        if self._threads is not None:
            wait([outcome])  # until then, calls can still be added
        while unfinished := [each for each in calls.copy() if not each.done()]:
            if self._threads is not None:
                wait(unfinished)
            elif self._turns:
                self._turns.popleft()()
            else:
                _run_until_stopped(loop)
        return outcome.result()

    def close(self, *, wait: bool = True) -> None:
        """Cancel the tasks that are left, such as those of a library's connection pool."""
        with self._lock:
            loop, was_closed, self._closed = self._loop, self._closed, True
            if loop is None or was_closed:
                return
            if self._thread is not None:
                loop.call_soon_threadsafe(loop.stop)
        if self._thread is None and not _is_in_a_loop():
            _wind_up(loop)
        else:
            (self._thread or Threads().start("asyncio", lambda: _wind_up(loop))).join(2 * WIND_UP if wait else 0)

    def _opened(self) -> asyncio.AbstractEventLoop:
        if self._closed:
            raise TransientError("the event loop has ended")
        if self._loop is None:
            self._loop = loop = asyncio.new_event_loop()
            loop.set_default_executor(_CallPool(self._workers + SPARE_THREADS, self._take_turn))
            if self._threads is not None:
                self._thread = self._threads.start("asyncio", lambda: self._serve(loop))
        return self._loop

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            _run_until_stopped(loop)
            while not self._closed:  # a handler's code has stopped it, and the other syncs still need it
                _run_until_stopped(loop)
        finally:  # also if a task has raised `KeyboardInterrupt`: the workers that wait must hear of it
            with self._lock:
                self._closed = True
            _wind_up(loop)

    async def _await(self, awaitable: Awaitable[T], outcome: Future[T]) -> None:
        try:
            outcome.set_result(await awaitable)
        except asyncio.CancelledError:
            outcome.set_exception(TransientError("the sync was cancelled"))
        except BaseException as error:
            outcome.set_exception(error)
        if self._threads is None and not self._closed:
            asyncio.get_running_loop().stop()

    def _take_turn(self, call: Callable[[], T]) -> Future[T] | None:
        """`None` if it is for the pool."""
        if self._threads is not None or self._closed:
            return None
        future: Future[T] = Future()
        self._turns.append(functools.partial(_fulfil, future, call))
        asyncio.get_running_loop().stop()
        return future

    def _finish_aside(self, awaitable: Awaitable[T]) -> T:
        """A thread runs one loop at a time. This one is a test's own, or a simulation has put a sync within a sync."""
        with ThreadPoolExecutor(1) as aside, closing(EventLoop()) as spare:
            free = spare if self._loop is not None and self._loop.is_running() else self
            return aside.submit(contextvars.copy_context().run, free.finish, awaitable).result()


class _CallPool(ThreadPoolExecutor):
    def __init__(self, size: int, take_turn: Callable[[Callable[[], Any]], Future[Any] | None]) -> None:
        super().__init__(size, thread_name_prefix="to-thread")
        self._take_turn = take_turn

    def submit(self, function: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        # `run_in_executor` would leave the context behind, and with it the field manager and the shard.
        call = functools.partial(contextvars.copy_context().run, functools.partial(function, *arguments, **options))
        future = self._take_turn(call) or super().submit(call)
        if (calls := _calls.get(None)) is not None:
            calls.add(future)
            future.add_done_callback(calls.discard)
        return future


def _fulfil(future: Future[T], call: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _run_until_stopped(loop: asyncio.AbstractEventLoop) -> None:
    """asyncio also stops a loop when any task or callback raises `SystemExit`. The loop can then be run again."""
    try:
        loop.run_forever()
    except SystemExit as raised:
        # The task keeps the error as its result, so the sync that awaits the task fails with it.
        log.warning("an asyncio task or callback raised %r, which does not end the process", raised)


def _wind_up(loop: asyncio.AbstractEventLoop) -> None:
    async def end_the_rest() -> None:
        rest = asyncio.all_tasks() - {asyncio.current_task()}
        for task in rest:
            task.cancel()
        await asyncio.wait([*rest, loop.create_task(loop.shutdown_asyncgens())], timeout=WIND_UP)

    with closing(loop):
        ending = loop.create_task(end_the_rest())
        ending.add_done_callback(lambda _: loop.stop())
        while not ending.done():
            _run_until_stopped(loop)

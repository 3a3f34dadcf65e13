"""Running a Python hook on a thread of its own, so that a stuck one holds up nothing."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import json
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from copy import deepcopy
from typing import Any, TypeAlias

from .outcomes import Block, Context, HookFailure, HookResult, Rewrite

HookFunction: TypeAlias = Callable[[dict[str, Any]], object]


async def run_callable(function: HookFunction, payload: dict[str, Any]) -> HookResult:
    answer: Future[HookResult] = Future()
    abandoned: Future[None] = Future()
    answer.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result = function(deepcopy(payload))
            if inspect.isawaitable(result):
                result = asyncio.run(_until(abandoned, result))
            answer.set_result(_outcome(result))
        except HookFailure as failure:
            answer.set_exception(failure)
        except BaseException as error:
            answer.set_exception(HookFailure(f"raised {error!r}"))

    # A daemon, unlike an executor's thread, is not waited for when the process ends.
    run = contextvars.copy_context().run
    threading.Thread(target=run, args=(work,), name="codeagent-hook", daemon=True).start()
    try:
        return await asyncio.wrap_future(answer)
    finally:
        abandoned.set_result(None)


async def _until(abandoned: Future[None], awaitable: Awaitable[object]) -> object:
    task = asyncio.ensure_future(awaitable)

    def cancel(_: object) -> None:
        with suppress(RuntimeError):  # The hook is over and its loop is closed.
            task.get_loop().call_soon_threadsafe(task.cancel)

    abandoned.add_done_callback(cancel)
    return await task


def _outcome(result: object) -> HookResult:
    match result:
        case None:
            return HookResult()
        case Block(reason):
            return HookResult(blocked=str(reason))
        case Context(str() as text):
            return HookResult(context=text)
        case Rewrite(Mapping() as arguments):
            # Through JSON: arguments must be showable, and the hook keeps no handle on them.
            return HookResult(arguments=json.loads(json.dumps(dict(arguments))))
    raise HookFailure(
        f"returned {type(result).__name__}, not None, Block(str), Rewrite(dict) or Context(str)"
    )

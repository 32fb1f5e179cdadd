"""The triggerer's side of a deferred task."""

import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from weir_airflow.hooks import WeirError, WeirHook, WeirTimeout


class WeirTrigger(BaseTrigger):
    """Makes one call of the hook, and reports its `result` or its `error`.

    A triggerer may run it again, or two may run it at once: the call is safe to repeat, and the deadline is absolute.

    :param hook: The hook's arguments. They are stored in Airflow's database, and hold no token.
    :param method: The name of one of the hook's coroutines.
    :param deadline: Seconds since the epoch.
    """

    def __init__(self, hook: dict[str, Any], method: str, arguments: dict[str, Any], deadline: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.hook, self.method, self.arguments, self.deadline = hook, method, arguments, deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        fields = {"hook": self.hook, "method": self.method, "arguments": self.arguments, "deadline": self.deadline}
        return f"{__name__}.WeirTrigger", fields

    async def run(self) -> AsyncIterator[TriggerEvent]:
        hook = WeirHook(**self.hook, timeout=self.deadline - time.time())
        try:
            event = {"result": await getattr(hook, self.method)(**self.arguments)}
        except WeirError as error:
            event = {"error": str(error), "timed_out": isinstance(error, WeirTimeout)}
        yield TriggerEvent(event)  # type: ignore[no-untyped-call]

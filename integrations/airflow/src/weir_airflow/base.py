"""What operators and sensors share: each is one call of the hook, made in the worker or in the triggerer."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from airflow.configuration import conf
from airflow.sdk import BaseOperator, Context

from weir_airflow.hooks import WeirError, WeirHook, WeirTimeout
from weir_airflow.triggers import WeirTrigger


class UnitTask(BaseOperator):
    """A task on one unit. `weir_conn_id`, `url` and `namespace` are the hook's.

    :param deferrable: Wait in the triggerer, and leave the worker's slot free.
    """

    template_fields: Sequence[str] = ("pipeline_id", "unit_id", "weir_conn_id", "url", "namespace")

    # The name of the hook's coroutine.
    method: str
    timeout: float
    poke_interval: float
    timeout_error: type[Exception] = WeirTimeout

    def __init__(
        self,
        *,
        pipeline_id: str,
        unit_id: str,
        weir_conn_id: str = WeirHook.default_conn_name,
        url: str | None = None,
        namespace: str | None = None,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.pipeline_id = pipeline_id
        self.unit_id = unit_id
        self.weir_conn_id = weir_conn_id
        self.url = url
        self.namespace = namespace
        self.deferrable = deferrable

    def arguments(self, context: Context) -> dict[str, Any]:
        """The call's keyword arguments, less the pipeline and the unit."""
        raise NotImplementedError

    def call(self, context: Context, timeout: float) -> Any:
        trigger = self._trigger(context)
        hook = WeirHook(**trigger.hook, timeout=timeout)
        return asyncio.run(getattr(hook, self.method)(**trigger.arguments))

    def defer_call(self, context: Context) -> None:
        self.defer(trigger=self._trigger(context), method_name="execute_complete")

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        if "error" in event:
            raise (self.timeout_error if event["timed_out"] else WeirError)(event["error"])
        return event["result"]

    def _trigger(self, context: Context) -> WeirTrigger:
        hook = {
            "weir_conn_id": self.weir_conn_id,
            "url": self.url,
            "namespace": self.namespace,
            "poll_interval": self.poke_interval,
        }
        arguments = {"pipeline": self.pipeline_id, "unit": self.unit_id, **self.arguments(context)}
        return WeirTrigger(hook, self.method, arguments, deadline=time.time() + self.timeout)

"""Operators that change a unit, once for each task instance however often it is tried."""

import hashlib
from collections.abc import Sequence
from typing import Any

from airflow.sdk import Context, XComArg

from weir_airflow.base import UnitTask

MAX_KEY = 512


def task_key(context: Context) -> str:
    """A name that every try of a task instance shares, and that no other task instance has."""
    ti = context["ti"]
    key = f"{ti.dag_id}/{ti.run_id}/{ti.task_id}/{ti.map_index}"
    return key if len(key) <= MAX_KEY else hashlib.sha256(key.encode()).hexdigest()


class _UnitOperator(UnitTask):
    def __init__(self, *, timeout: float = 3600, poke_interval: float = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.timeout = timeout
        self.poke_interval = poke_interval

    def execute(self, context: Context) -> Any:
        return self.defer_call(context) if self.deferrable else self.call(context, self.timeout)


class WeirRollOperator(_UnitOperator):
    """Ends a term, and returns its number. The rows are published later: follow this with `WeirTermSensor`.

    :param from_term_id: The term to end. The default is whichever is open.
    :param min_rows: Fail, and leave the term open, if it has fewer rows.
    :param paths: Likewise if one of these globs matches none of its files.
    """

    template_fields = (*UnitTask.template_fields, "from_term_id", "min_rows", "paths")
    method = "aroll"

    def __init__(
        self,
        *,
        from_term_id: int | str | XComArg | None = None,
        min_rows: int | str | XComArg = 0,
        paths: Sequence[str] | XComArg = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.from_term_id: Any = from_term_id
        self.min_rows: Any = min_rows
        self.paths: Any = paths

    def arguments(self, context: Context) -> dict[str, Any]:
        return {
            "key": task_key(context),
            "from_term_id": None if self.from_term_id is None else int(self.from_term_id),
            "min_rows": int(self.min_rows),
            "paths": [self.paths] if isinstance(self.paths, str) else list(self.paths),
        }


class WeirTriggerReadOperator(_UnitOperator):
    """Has the unit's reader read, and returns the term that takes the rows. A roll waits for the read."""

    method = "atrigger"

    def arguments(self, context: Context) -> dict[str, Any]:
        return {"key": task_key(context)}

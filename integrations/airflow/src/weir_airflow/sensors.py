"""Sensors that wait for a unit's terms. Each returns the term, and fails if the unit does."""

from typing import Any

from airflow.sdk import BaseSensorOperator, Context, PokeReturnValue, XComArg
from airflow.sdk.exceptions import AirflowSensorTimeout

from weir_airflow.base import UnitTask
from weir_airflow.hooks import WeirTimeout


class _UnitSensor(UnitTask, BaseSensorOperator):
    timeout_error = AirflowSensorTimeout

    def __init__(self, *, poke_interval: float = 5, **kwargs: Any) -> None:
        super().__init__(poke_interval=poke_interval, **kwargs)

    def poke(self, context: Context) -> PokeReturnValue:
        try:
            return PokeReturnValue(is_done=True, xcom_value=self.call(context, timeout=0))
        except WeirTimeout as obstacle:
            self.log.info("Waiting for %s", obstacle)
            return PokeReturnValue(is_done=False)

    def execute(self, context: Context) -> Any:
        return self.defer_call(context) if self.deferrable else super().execute(context)


class WeirInputSensor(_UnitSensor):
    """Waits until the open term has read `min_files` files and `min_rows` rows. With neither, it waits for a file."""

    template_fields = (*UnitTask.template_fields, "min_files", "min_rows")
    method = "aopen_term"

    def __init__(
        self, *, min_files: int | str | XComArg | None = None, min_rows: int | str | XComArg = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.min_files: Any = min_files
        self.min_rows: Any = min_rows

    def arguments(self, context: Context) -> dict[str, Any]:
        rows = int(self.min_rows)
        return {"min_files": int(not rows if self.min_files is None else self.min_files), "min_rows": rows}


class WeirTermSensor(_UnitSensor):
    """Waits until the rows of the term `term_id` are all published."""

    template_fields = (*UnitTask.template_fields, "term_id")
    method = "afinished_term"

    def __init__(self, *, term_id: int | str | XComArg, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.term_id: Any = term_id

    def arguments(self, context: Context) -> dict[str, Any]:
        return {"term_id": int(self.term_id)}

"""Airflow DAGs for the `server` fixture, whose tasks each run both in the worker and deferred."""

from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG
from weir_airflow.operators import WeirRollOperator, WeirTriggerReadOperator
from weir_airflow.sensors import WeirInputSensor, WeirTermSensor

MODES = {"blocking": False, "deferred": True}


def die_once(context):
    """Fails a task's first try, after Weir has answered it."""
    ti = context["ti"]
    marker = Path(context["params"]["markers"], f"{ti.task_id}.{ti.map_index}")
    if not marker.exists():
        marker.touch()
        raise ConnectionError("the first try dies")


class Dying:
    def execute(self, context):
        super().execute(context)
        die_once(context)

    def execute_complete(self, context, event):
        super().execute_complete(context, event)
        die_once(context)


class DyingRoll(Dying, WeirRollOperator):
    pass


class DyingTrigger(Dying, WeirTriggerReadOperator):
    pass


with DAG("retries", default_args={"pipeline_id": "ingest", "retries": 1, "retry_delay": timedelta(0)}):
    for mode, deferrable in MODES.items():
        DyingRoll(task_id=f"roll_{mode}", unit_id="first", deferrable=deferrable)
        DyingTrigger(task_id=f"trigger_{mode}", unit_id="query", deferrable=deferrable)
    DyingRoll.partial(task_id="roll_mapped").expand(unit_id=["second", "second"])

with DAG("troubles", default_args={"pipeline_id": "ingest", "poke_interval": 0.1}):
    for mode, deferrable in MODES.items():
        idle = {"unit_id": "first", "deferrable": deferrable}
        WeirRollOperator(task_id=f"refused_{mode}", min_rows="{{ 2 + 3 }}", **idle)
        WeirInputSensor(task_id=f"late_{mode}", timeout=0.3, **idle)
        WeirInputSensor(task_id=f"soft_{mode}", timeout=0.3, soft_fail=True, **idle)
        WeirTermSensor(task_id=f"broken_{mode}", unit_id="broken", term_id=0, deferrable=deferrable)

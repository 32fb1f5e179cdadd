"""Airflow DAGs for the weather package: one publishes its new files, and the other then works out `ma5` afresh."""

from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Param, task
from weir_airflow.hooks import WeirHook
from weir_airflow.operators import WeirRollOperator, WeirTriggerReadOperator
from weir_airflow.sensors import WeirInputSensor, WeirTermSensor

# Each parameter's meaning and default. One left empty is taken from the Variable `sp_<name>`, when the task runs.
PARAMETERS = {
    "insights_url": ("Weir's address, then /streamprocessor.", ""),
    "pipeline_id": ("The pipeline.", "weather-ingest"),
    "unit_id": ("The unit that reads files.", "ingest"),
    "uda_unit_id": ("The unit that reads the database.", "query"),
}


def setting(name: str) -> str:
    return f"{{{{ params.{name} or var.value.get('sp_{name}', '{PARAMETERS[name][1]}') }}}}"


def unit_named_by(parameter: str) -> dict[str, Any]:
    return {"url": setting("insights_url"), "pipeline_id": setting("pipeline_id"), "unit_id": setting(parameter)}


def orchestration(dag_id: str, description: str, unit_parameter: str) -> DAG:
    def parameter(name: str) -> Param:
        meaning, default = PARAMETERS[name]
        fallback = f"`{default}`" if default else "the connection `weir_default`"
        advice = f"{meaning} If empty, the Variable `sp_{name}`, and then {fallback}."
        return Param(None, type=["null", "string"], description=advice)

    return DAG(
        dag_id,
        description=description,
        params={name: parameter(name) for name in ("insights_url", "pipeline_id", unit_parameter)},
        default_args={"retries": 2, "retry_delay": timedelta(seconds=30)},
        # Runs that overlapped would share a term.
        max_active_runs=1,
        tags={"weir"},
    )


@task
def roll_leftovers(url: str, pipeline_id: str, unit_id: str) -> None:
    """A run that died after its trigger has left a read in the open term, which would double this run's rows."""
    hook = WeirHook(url=url)
    term = hook.open_term(pipeline_id, unit_id)
    if term["requestsRun"] or term["requestsInFlight"]:
        hook.roll(pipeline_id, unit_id, from_term_id=term["id"])


with orchestration("sp_file_reader_orchestration", "Publish the files that have arrived", "unit_id"):
    ingest = unit_named_by("unit_id")
    files = WeirInputSensor(task_id="wait_for_files", **ingest)
    roll = WeirRollOperator(task_id="roll", **ingest)
    published = WeirTermSensor(task_id="wait_for_term", term_id=roll.output, **ingest)
    hand_off = TriggerDagRunOperator(
        task_id="hand_off",
        trigger_dag_id="sp_uda_orchestration",
        trigger_run_id="after__{{ run_id }}",
        skip_when_already_exists=True,
        conf={name: setting(name) for name in ("insights_url", "pipeline_id")},
    )
    files >> roll >> published >> hand_off

with orchestration("sp_uda_orchestration", "Read the database, and publish the result", "uda_unit_id"):
    query = unit_named_by("uda_unit_id")
    read = WeirTriggerReadOperator(task_id="trigger_read", **query)
    roll = WeirRollOperator(task_id="roll", from_term_id=read.output, **query)
    published = WeirTermSensor(task_id="wait_for_term", term_id=roll.output, **query)
    roll_leftovers(**query) >> read >> roll >> published

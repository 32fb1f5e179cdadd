"""An Airflow installation of the test's own, driven by its command line."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from harness.weir import TOKEN

ROOT = Path(__file__).parents[2]


def settings(home):
    return {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
        "AIRFLOW__METRICS__OTEL_ON": "False",
        "AIRFLOW__METRICS__STATSD_ON": "False",
        "AIRFLOW__TRACES__OTEL_ON": "False",
        "DO_NOT_TRACK": "1",
        "SCARF_ANALYTICS": "false",
        "no_proxy": "127.0.0.1",
    }


def connection(**fields):
    return json.dumps({"conn_type": "weir", **fields})


class Airflow:
    def __init__(self, home):
        self.home = home
        for folder in (ROOT / "integrations" / "airflow" / "dags", Path(__file__).with_name("dags")):
            shutil.copytree(folder, home / "dags", dirs_exist_ok=True)
        self.command("db", "migrate")

    def command(self, *arguments, env=None, status=0):
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AIRFLOW", "WEIR_"))}
        done = subprocess.run(
            [sys.executable, "-m", "airflow", *arguments],
            env=inherited | settings(self.home) | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def select(self, sql, *values):
        with closing(sqlite3.connect(self.home / "airflow.db")) as database:
            return database.execute(sql, values).fetchall()

    def test(self, dag, env, conf=None, status=0):
        """Runs a DAG, and checks that the token is nowhere in what it leaves behind."""
        output = self.command("dags", "test", dag, "--conf", json.dumps(conf or {}), env=env, status=status)
        assert TOKEN not in output
        assert not [path for path in self.home.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
        return Run(self, dag, output)


class Run:
    """A DAG's latest run."""

    def __init__(self, airflow, dag, output):
        self.output = output
        ((self.id,),) = airflow.select("SELECT run_id FROM dag_run WHERE dag_id = ? ORDER BY id DESC LIMIT 1", dag)
        self.airflow, self.key = airflow, (dag, self.id)

    def states(self):
        return dict(
            self.airflow.select("SELECT task_id, state FROM task_instance WHERE dag_id=? AND run_id=?", *self.key)
        )

    def deferrals(self):
        return self.output.count("running trigger in line")

    def error(self, task):
        """What the task logged from its failure on."""
        log = self.output.split(f"starting task_id={task} ")[1].split("end task task_id=")[0]
        return log.split("Task failed with exception")[1]

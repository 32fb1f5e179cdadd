"""The weather package, as shipped, driven by the DAGs as shipped."""

import json

import pandas as pd
from harness.minio import ACCESS_KEY, SECRET_KEY
from harness.weir import TOKEN
from orchestration.scheduler import ROOT, connection

PACKAGE = ROOT / "config" / "weather"
PIPELINE = "weather-ingest"


def in_order(frame):
    times = pd.to_datetime(frame["time"], format="ISO8601", utc=True).dt.as_unit("ns")
    return frame.assign(time=times).sort_values(["time", "sensor"], ignore_index=True)[["time", "sensor", "ma5"]]


def expected_ma5(files):
    weather = in_order(pd.concat(map(pd.read_csv, files)).rename(columns={"airtemp": "ma5"}))
    means = weather.groupby("sensor")["ma5"].transform(lambda values: values.rolling(5, min_periods=1).mean())
    return weather.assign(ma5=means)


def published_ma5(server):
    status, text = server.request("/servicegateway/data", {"table": "ma5"})
    assert status == 200, text
    return in_order(pd.DataFrame(json.loads(text)["payload"]))


def test_both_dags_twice_with_new_files_between(airflow, weir, minio):
    files = sorted(PACKAGE.glob("data/*.csv"))
    assert len(files) > 1
    minio.s3.create_bucket(Bucket="weather")
    weir.secret("aws", AWS_ACCESS_KEY_ID=ACCESS_KEY, AWS_SECRET_ACCESS_KEY=SECRET_KEY, AWS_ENDPOINT_URL=minio.endpoint)
    weir.manifest = PACKAGE / "weather.yaml"
    server = weir.serve()
    ingest, query = server.unit("ingest", PIPELINE), server.unit("query", PIPELINE)
    url = f"{server.url}/streamprocessor"

    def publish(new_files, env, conf=None):
        """Returns how many tasks were deferred."""
        for file in new_files:
            minio.s3.upload_file(str(file), "weather", file.name)
        reader = airflow.test("sp_file_reader_orchestration", env, conf)
        # With no scheduler, the run that was handed off stays queued. Another takes its parameters.
        ((handed,),) = airflow.select("SELECT conf FROM dag_run WHERE run_id = ?", f"after__{reader.id}")
        assert json.loads(handed) == {"insights_url": url, "pipeline_id": PIPELINE}
        return reader.deferrals() + airflow.test("sp_uda_orchestration", env, json.loads(handed)).deferrals()

    # The first unit's Variable must not reach the second.
    variables = {"AIRFLOW_VAR_SP_INSIGHTS_URL": url, "AIRFLOW_VAR_SP_UNIT_ID": "ingest", "WEIR_TOKEN": TOKEN}
    assert publish(files[:1], variables) == 0
    pd.testing.assert_frame_equal(published_ma5(server), expected_ma5(files[:1]), rtol=1e-12, atol=1e-12)
    assert [unit.status()["currentTermId"] for unit in (ingest, query)] == [1, 1]

    # This is what a run leaves if it dies between its trigger and its roll.
    assert server.request(f"/streamprocessor/pipeline/{PIPELINE}/admin/triggerRead?opIDs=query", {})[0] == 202
    deferring = {
        "AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE": "True",
        "AIRFLOW_CONN_WEIR_DEFAULT": connection(password=TOKEN),
        "AIRFLOW_VAR_SP_PIPELINE_ID": "outranked-by-the-parameter",
    }
    assert publish(files[1:], deferring, {"insights_url": url, "pipeline_id": PIPELINE}) == 6
    pd.testing.assert_frame_equal(published_ma5(server), expected_ma5(files), rtol=1e-12, atol=1e-12)
    assert [unit.status()["currentTermId"] for unit in (ingest, query)] == [2, 3]

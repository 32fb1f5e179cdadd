import os
import subprocess
import time
from pathlib import Path

import pytest
from harness.weir import binary
from pyspark.sql import SparkSession


def delta_jars(folder):
    """Has Maven fetch the connector into its own cache. Spark brings the rest of what it needs."""
    listing = folder / "classpath"
    goal = "org.apache.maven.plugins:maven-dependency-plugin:2.8:build-classpath"
    options = ["-DincludeGroupIds=io.delta,io.unitycatalog", f"-Dmdep.outputFile={listing}"]
    subprocess.run(["mvn", "-B", "-q", "-f", Path(__file__).with_name("pom.xml"), goal, *options], check=True)
    return listing.read_text()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    assert os.access(binary(), os.X_OK)
    folder = tmp_path_factory.mktemp("spark")
    # PySpark hands over timestamps in the local zone.
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "TZ": "UTC"}
    time.tzset()
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": delta_jars(folder),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.shuffle.partitions": "1",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as session:
        java = session.sparkContext._gateway.proc
        yield session
    # It ends when its input does.
    java.communicate(timeout=60)

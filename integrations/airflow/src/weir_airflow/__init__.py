"""Weir for Apache Airflow. Airflow imports this module while it starts, so nothing here may import Airflow."""


def get_provider_info() -> dict[str, object]:
    return {
        "package-name": "weir-airflow",
        "name": "Weir",
        "description": "Roll, trigger and wait for Weir's pipeline units.",
        "connection-types": [{"connection-type": "weir", "hook-class-name": "weir_airflow.hooks.WeirHook"}],
    }

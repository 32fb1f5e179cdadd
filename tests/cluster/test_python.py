"""Python runs in a pod whose image has it."""

from cluster.kube import WORKER

NUMBERING = """
def number(rows, state):
    first = state.get("seen", 100)
    state["seen"] = first + len(rows)
    return rows.drop_columns("id").append_column("id", [range(first, state["seen"])])
"""


def test_pythons_state_outlives_its_pod(tenant):
    pipeline = tenant.pipeline(podTemplate={"image": "localhost/weir:python"})
    pipeline["spec"]["nodes"].insert(3, {"name": "number", "apply": {"python": NUMBERING}})
    tenant.send(3)
    tenant.start(pipeline)
    tenant.roll(0)
    assert tenant.published() == [100, 101, 102]

    tenant.kubectl("delete", "pod", "-l", WORKER)
    tenant.send(2)
    tenant.roll(1)
    assert tenant.published() == list(range(100, 105))

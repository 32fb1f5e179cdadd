"""Harm done to the local cluster's own pods and network, from its node."""

import os
import re
from contextlib import contextmanager

from cluster.kube import name_of, run, until

SOCKET = f"{os.environ['LOCAL_CLUSTER_DIR']}/run/containerd.sock"


def running_pods(namespace, selector):
    def check():
        pods = namespace.pods(selector)
        assert all("running" in pod["status"].get("containerStatuses", [{}])[0].get("state", {}) for pod in pods)
        return pods

    return until(check)


def signal(pod, name):
    container = pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    run("ctr", "--address", SOCKET, "--namespace", "k8s.io", "tasks", "kill", "--signal", name, container)


def remove(pod):
    where = ["--namespace", pod["metadata"]["namespace"], "--ignore-not-found"]
    run("kubectl", "delete", "pod", name_of(pod), *where, "--force", "--grace-period=0")


def kill(pod):
    """As the loss of its node does: it has no time to tidy up, and another pod takes its place."""
    signal(pod, "SIGKILL")
    remove(pod)


@contextmanager
def cut(pod, port):
    """Drops what a pod sends to a port, until the block has ended and something has been dropped."""
    address, table = pod["status"]["podIP"], ["iptables", "--wait", "--table", "raw"]
    rule = ["PREROUTING", "-s", address, "-p", "tcp", "--dport", str(port), "-j", "DROP"]
    run(*table, "--insert", *rule)
    try:
        yield
        until(lambda: re.search(rf"-s {address}/.* -c [1-9]", run(*table, "--list-rules", "--verbose")))
    finally:
        run(*table, "--delete", *rule)

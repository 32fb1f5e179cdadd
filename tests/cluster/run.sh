#!/usr/bin/env bash
# Runs the cluster tests on a throw-away Kubernetes cluster. Arguments go to pytest.
# Needs root, WEIR_BIN, KAFKA_JARS, and `pytest`, `minio`, `java` and `curl` on PATH, with a `python3` that has pyarrow.
set -euo pipefail

: "${WEIR_BIN:?set WEIR_BIN to the weir binary}"
WEIR_BIN=$(realpath -e "$WEIR_BIN")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
for tool in pytest minio java curl strip; do
  command -v "$tool" >/dev/null || { echo "run.sh: $tool is not on PATH" >&2; exit 1; }
done

# The state is this run's own, so a cluster that is already up is left alone. The tools are shared.
work=$(mktemp -d)
export LOCAL_CLUSTER_TOOLS=${LOCAL_CLUSTER_TOOLS:-${LOCAL_CLUSTER_DIR:-$HOME/.local/state/local-cluster}-tools}
export LOCAL_CLUSTER_DIR=$work/cluster
cluster=kind/local-cluster.sh
trap '$cluster down && rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

strip -o "$work/weir" "$WEIR_BIN"
$cluster build-image localhost/weir:test "$work/image.tar" "$work/weir"
python3 tests/cluster/python_root.py "$work/python"
$cluster build-image localhost/weir:python "$work/python.tar" "$work/weir" "$work/python"
$cluster up
$cluster load-image "$work/image.tar"
$cluster load-image "$work/python.tar"

# Each failed test also shows its own namespace, which is gone by the end.
if ! WEIR_BIN=$work/weir $cluster exec pytest -o testpaths=tests/cluster --basetemp "$work/pytest" "$@"; then
  $cluster exec kubectl get pods --all-namespaces -o wide
  $cluster exec kubectl logs -n weir-system -l app.kubernetes.io/name=weir --prefix --tail 100
  exit 1
fi

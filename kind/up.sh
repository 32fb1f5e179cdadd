#!/usr/bin/env bash
# Builds the image, and installs Weir in a kind cluster named weir. Run it again after a change. Arguments go to helm.
# Needs docker, kind, kubectl and helm. `kind delete cluster --name weir` removes it all, tables included.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

for tool in docker kind kubectl helm; do
  command -v "$tool" >/dev/null || { echo "up.sh: $tool is not on PATH" >&2; exit 1; }
done

docker build --tag weir:latest .
# A tag for each build, so that an upgrade replaces the pods.
id=$(docker image inspect --format '{{.Id}}' weir:latest)
tag=build-${id: -12}
docker tag weir:latest "weir:$tag"

grep -qx weir <<<"$(kind get clusters)" || kind create cluster --config kind/cluster.yaml --wait 2m
kind load docker-image "weir:$tag" --name weir
helm upgrade --install weir charts/weir --kube-context kind-weir --namespace weir-system --create-namespace --wait \
  --set "image.tag=$tag,image.pullPolicy=Never" "$@"

kubectl=(kubectl --context kind-weir --namespace default)
"${kubectl[@]}" create rolebinding weir-editor --clusterrole=weir-editor --serviceaccount=default:default \
  --dry-run=client --output yaml | "${kubectl[@]}" apply --filename -

cat <<EOF

For the console, run these and open the link:

  echo "http://localhost:8080/#token=\$(${kubectl[*]} create token default)&namespace=default"
  kubectl --context kind-weir --namespace weir-system port-forward service/weir-gateway 8080
EOF

#!/usr/bin/env bash
# Loads the sample weather files, rolls them and queries them. WEIR_BIN is the binary.
set -euo pipefail

here=$(dirname "${BASH_SOURCE[0]}")
work=$(mktemp -d)
export WEIR_DATA=$work/data WEIR_TOKEN=demo-$RANDOM$RANDOM

weir() {
  local IFS=' '
  printf '\n$ weir %s\n' "$*"
  "$WEIR_BIN" "$@"
}

echo "\$ weir serve $here/weather.yaml &"
mkfifo "$work/address"
WEIR_LOG=weir=warn "$WEIR_BIN" serve "$here/weather.yaml" --listen 127.0.0.1:0 >"$work/address" &
server=$!
trap 'kill $server && wait $server; rm -rf "$work"' EXIT
read -r _ _ WEIR_SERVER <"$work/address"
export WEIR_SERVER

weir units
weir query "SELECT count(*) AS rows_before_the_roll FROM weather"
weir roll weather-ingest ingest --from 0 --wait
weir query "SELECT sensor, count(*), round(avg(airtemp), 1) AS mean, max(time) AS latest FROM weather GROUP BY 1 ORDER BY 1"
weir roll weather-ingest ingest --from 0
weir terms weather-ingest ingest

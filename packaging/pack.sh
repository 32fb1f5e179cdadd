#!/usr/bin/env bash
# Packs a release into the folder that is given: an archive of the binary WEIR_BIN, the chart, the wheel, and their
# checksums. It compiles nothing, but reads the licences of the packages that the build fetched. Needs `cargo`, `helm`,
# and a `python3` of 3.11 or later with pip. COMPRESSION is gzip's level.
set -euo pipefail

: "${WEIR_BIN:?set WEIR_BIN to the weir binary}" "${1:?name a folder for the release}"
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")

fail() {
  echo "pack.sh: $1" >&2
  exit 1
}

# Nothing but the console's page has this attribute.
grep -qF 'nonce="__NONCE__"' "$WEIR_BIN" || fail "$WEIR_BIN has no console; run \`make console\`, which needs Node, and build it again"
for tool in cargo helm python3 strip; do
  command -v "$tool" >/dev/null || fail "$tool is not on PATH"
done

read -r _ version < <("$WEIR_BIN" --version)
name=weir-$version-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/$name release=$work/release
mkdir -p "$tree/completions" "$release" "$1"

strip -o "$tree/weir" "$WEIR_BIN"
ln -s weir "$tree/kubectl-weir"
"$tree/weir" completions bash >"$tree/completions/weir.bash"
"$tree/weir" completions fish >"$tree/completions/weir.fish"
"$tree/weir" completions zsh >"$tree/completions/_weir"
cp -R "$root"/{LICENSE,README.md,CHANGELOG.md,config,docs} "$tree"
python3 "$root/packaging/notices.py" >"$tree/THIRD-PARTY-NOTICES"
# A sample that has been run leaves its data folder, which may hold Secrets.
tar --create --directory "$work" --owner=0 --group=0 --numeric-owner --sort=name --exclude=.weir --exclude=__pycache__ "$name" |
  gzip "-${COMPRESSION:-9}" >"$release/$name.tar.gz"

helm package "$root/charts/weir" --destination "$release" >/dev/null
python3 -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$release" "$root/integrations/airflow"

# pip leaves its wheel for its owner alone.
chmod a+r "$release"/*
(cd "$release" && sha256sum -- *) | tee "$1/SHA256SUMS"
mv "$release"/* "$1"

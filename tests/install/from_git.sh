#!/usr/bin/env bash
# Installs the last commit with `cargo install --git` and no Node, and runs the weather job with it outside the checkout.
# It compiles all of Weir; arguments go to cargo, such as --debug. Needs `curl`.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
work=$(mktemp -d)
server=''
trap '[[ -z $server ]] || kill "$server"; rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "from_git.sh: $1" >&2
  exit 1
}

# Node often shares a folder with the compiler, so this PATH has a link to every other program.
mkdir path
IFS=: read -ra folders <<<"$PATH"
for folder in "${folders[@]}"; do
  for program in "$folder"/*; do
    [[ ! -f $program || -e path/${program##*/} ]] || ln -s "$program" path
  done
done
rm -f path/{node,nodejs,npm,npx}
# In the target folder of the checkout, Cargo would take its binary, console and all, for up to date.
unset CARGO_TARGET_DIR
PATH=$work/path cargo install --git "file://$root" --locked --root installed "$@" weir
[[ $(ls installed/bin) == weir ]] || fail "more than weir was installed: $(ls installed/bin)"
export WEIR_BIN=$work/installed/bin/weir

git -C "$root" archive HEAD config | tar --extract
config/demo/run.sh | tee demo.log
grep -q ' finished ' demo.log || fail "the weather job finished no term"

mkfifo address
WEIR_TOKEN=unused "$WEIR_BIN" serve --listen 127.0.0.1:0 >address &
server=$!
read -r _ _ url <address
page=$(curl --silent --noproxy '*' "$url/")
[[ $page == *"no console"*"make console"* ]] || fail "the server does not say how to get the console: $page"
[[ $("$root/packaging/pack.sh" release 2>&1) == *"has no console"* ]] || fail "a binary with no console was not refused"
echo "from_git.sh: passed"

#!/usr/bin/env bash
# Claims a gold and a bronze volume, writes to both and releases them. It works in
# a temporary directory, and leaves nothing behind. Run it with `make demo`.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
PATH=$here/../../bin:$PATH
DEMO_DIR=$(mktemp -d)
export DEMO_DIR KUBECONFIG=$DEMO_DIR/data/kubeconfig

say() { printf '\n# %s\n' "$*"; }
show() { printf '$ %s\n' "$*" >&2; "$@"; }
fail() { echo "demo: $*" >&2; cat "$DEMO_DIR/log" >&2; exit 1; }

chandler serve -c "$here/chandler.hcl" --data-dir "$DEMO_DIR/data" 2>"$DEMO_DIR/log" &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server"; rm -rf "$DEMO_DIR"' EXIT
until [[ -f $KUBECONFIG ]]; do
	kill -0 "$server" 2>/dev/null || fail "the server did not start"
	sleep 0.05
done

say "The server has published the classes of examples/demo/chandler.hcl."
show chandler get classes

say "Each claim gets a volume from its class's backend."
gold=$(show chandler claim ledger --class gold --size 10Mi)
echo "$gold"
bronze=$(show chandler claim scratch --class bronze --size 5Mi)
echo "$bronze"

say "Write a file to each."
echo "precious" >"$gold/hello.txt"
echo "temporary" >"$bronze/hello.txt"
show ls "$gold/hello.txt" "$bronze/hello.txt"
show chandler get volumes

say "Release both."
show chandler delete claims ledger scratch --yes --wait
show chandler get volumes

[[ ! -e $gold ]] || fail "$gold is still there"
[[ -d $bronze && -z $(ls -A "$bronze") ]] || fail "$bronze is not an empty directory"
say "The gold volume was deleted: its directory is gone."
echo "# The bronze volume was recycled: its directory is empty, and Available to the next claim."

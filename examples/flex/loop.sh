#!/bin/sh
# A whole block-storage backend for the flex plugin: each volume is a sparse file,
# attached as a loop device on this machine. It needs jq; attaching needs losetup and root.
#
# A volume is the directory DIR/NAME, with the files "owner", "disk" and, while it is attached, "node".
set -eu

succeed() { jq -cn "$@"; exit 0; }
fail() { jq -cn --arg kind "$1" --arg message "$2" '{status: "Failure", $kind, $message}'; exit 1; }
option() { printf %s "$options" | jq -r --arg key "$1" '.[$key] // empty'; }

call=$1
case $call in
init | detach) options=$CHANDLER_OPTIONS ;;
create | delete | attach | isattached) options=$2 ;;
*) echo '{"status": "Not supported"}'; exit 1 ;;
esac
dir=$(option dir)
case $dir in /?*) ;; *) fail invalid 'the option "dir" must be an absolute path' ;; esac

if [ "$call" = init ]; then
  mkdir -p "$dir"
  # The mark tells this directory from an empty one at the same path, as when a disk is not mounted.
  [ -L "$dir/.location" ] || ln -sn "$(od -An -N8 -tx1 /dev/urandom | tr -d ' ')" "$dir/.location" || true
  succeed --arg location "$(readlink "$dir/.location")" '{status: "Success", capabilities: {attach: true}, $location}'
fi

name=$(option kubernetes.io/pvOrVolumeName) # always a DNS label
installation=$(option chandler.storage/installation)
volume=$dir/${name:?} node=${3-}
link=/dev/flexloop-$name # unlike /dev/loopN, it can never come to mean another volume
holder=$(cat "$volume/node" 2>/dev/null || true)
if [ -s "$volume/owner" ] && [ "$(cat "$volume/owner")" != "$installation" ]; then
  fail invalid "$name belongs to another installation"
fi
device() { losetup --noheadings --output NAME --associated "$volume/disk"; }

case $call in
create)
  case $(option chandler.storage/accessModes) in *Many*) fail invalid "a loop device is for one node at a time" ;; esac
  if [ ! -s "$volume/disk" ]; then
    size=$(option chandler.storage/size)
    mkdir -p "$volume"
    chmod 700 "$volume"
    echo "$installation" >"$volume/owner"
    if ! truncate -s "$size" "$volume/disk" || ! truncate -s %1M "$volume/disk"; then
      rm -r "$volume"
      fail invalid "$dir cannot hold a file of $size bytes"
    fi
  fi
  succeed --arg size "$(stat -c %s "$volume/disk")" '{status: "Success", volume: {$size}}'
  ;;
delete)
  [ -z "$holder" ] || fail "in use" "$name is attached to $holder"
  rm -rf "$volume"
  ;;
attach)
  [ -s "$volume/disk" ] || fail "not found" "there is no volume $name"
  [ "${holder:-$node}" = "$node" ] || fail "in use" "$name is attached to $holder"
  echo "$node" >"$volume/node"
  if [ "$(option kubernetes.io/readwrite)" = ro ]; then set -- --read-only; else set --; fi
  loop=$(device)
  [ -n "$loop" ] || loop=$(losetup "$@" --find --show "$volume/disk")
  ln -sfn "$loop" "$link"
  succeed --arg device "$link" '{status: "Success", $device}'
  ;;
detach)
  if [ "$holder" = "$node" ]; then
    loop=$(device)
    if [ -n "$loop" ] && findmnt --source "$loop" >&2; then fail "in use" "$loop is still mounted"; fi
    rm -f "$link"
    [ -z "$loop" ] || losetup --detach "$loop"
    while [ -n "$(device)" ]; do sleep 0.1; done # the kernel lets go once nobody has it open
    rm "$volume/node"
  fi
  ;;
isattached)
  succeed --arg holder "$holder" --arg node "$node" '{status: "Success", attached: ($holder == $node)}'
  ;;
esac
succeed '{status: "Success"}'

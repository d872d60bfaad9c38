#!/bin/sh
# A whole block-storage backend for the flex plugin: each volume is a sparse file,
# attached as a loop device on this machine. It needs jq; attaching needs losetup and root.
#
# A volume is the directory DIR/NAME, with the files "owner", "disk" and, while it is attached, "node".
set -eu

# succeed takes more members for the reply, which must need no escaping.
succeed() { echo "{\"status\": \"Success\"${1:+, $1}}"; exit 0; }
fail() { jq -cn --arg kind "$1" --arg message "$2" '{status: "Failure", $kind, $message}'; exit 1; }

call=$1
case $call in
init | detach) options=$CHANDLER_OPTIONS ;;
create | delete | attach | isattached) options=$2 ;;
*) echo '{"status": "Not supported"}'; exit 1 ;;
esac
# @sh quotes each value, so none of them is ever run. The name is always a DNS label.
dir='' name='' installation='' size='' modes='' access=''
eval "$(printf %s "$options" | jq -r 'def get($key): .[$key] // ""; @sh "dir=\(get("dir"))
  name=\(get("kubernetes.io/pvOrVolumeName")) installation=\(get("chandler.storage/installation"))
  size=\(get("chandler.storage/size")) modes=\(get("chandler.storage/accessModes")) access=\(get("kubernetes.io/readwrite"))"')"
case $dir in /?*) ;; *) fail invalid 'the option "dir" must be an absolute path' ;; esac

if [ "$call" = init ]; then
  mkdir -p "$dir"
  # The mark tells this directory from an empty one at the same path, as when a disk is not mounted.
  [ -L "$dir/.location" ] || ln -sn "$(od -An -N8 -tx1 /dev/urandom | tr -d ' ')" "$dir/.location" || true
  succeed "\"location\": \"$(readlink "$dir/.location")\""
fi

volume=$dir/${name:?} node=${3-}
link=/dev/flexloop-$name # unlike /dev/loopN, it can never come to mean another volume
holder=$(cat "$volume/node" 2>/dev/null || true)
if [ -s "$volume/owner" ] && [ "$(cat "$volume/owner")" != "$installation" ]; then
  fail invalid "$name belongs to another installation"
fi
device() { losetup --noheadings --output NAME --associated "$volume/disk"; }

case $call in
create)
  case $modes in *Many*) fail invalid "a loop device is for one node at a time" ;; esac
  if [ ! -s "$volume/disk" ]; then
    mkdir -p "$volume"
    chmod 700 "$volume"
    echo "$installation" >"$volume/owner"
    if ! truncate -s "$size" "$volume/disk" || ! truncate -s %1M "$volume/disk"; then
      rm -r "$volume"
      fail invalid "$dir cannot hold a file of $size bytes"
    fi
  fi
  succeed "\"volume\": {\"size\": $(stat -c %s "$volume/disk")}"
  ;;
delete)
  [ -z "$holder" ] || fail "in use" "$name is attached to $holder"
  rm -rf "$volume"
  ;;
attach)
  [ -s "$volume/disk" ] || fail "not found" "there is no volume $name"
  [ "${holder:-$node}" = "$node" ] || fail "in use" "$name is attached to $holder"
  echo "$node" >"$volume/node"
  if [ "$access" = ro ]; then set -- --read-only; else set --; fi
  loop=$(device)
  [ -n "$loop" ] || loop=$(losetup "$@" --find --show "$volume/disk")
  ln -sfn "$loop" "$link"
  succeed "\"device\": \"$link\""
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
  if [ "$holder" = "$node" ]; then succeed '"attached": true'; else succeed '"attached": false'; fi
  ;;
esac
succeed

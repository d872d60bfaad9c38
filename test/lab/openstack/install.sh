#!/usr/bin/env bash
# Installs Debian 12's Keystone and Cinder, and fills the directory $1 with their
# empty databases. The packages need root. Run it through ../install.sh.
set -euo pipefail

dir=$1
python=/usr/bin/python3 # Debian's modules are invisible to any other Python on PATH
apt() { DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 -o APT::Sandbox::User=root "$@"; }

# Only the libraries: the service packages would add users and init scripts.
if ! $python -c 'import cinder, keystone' 2>/dev/null; then
  apt update
  apt install -y --no-install-recommends python3-cinder python3-keystone
fi

# This one holds the API's configuration files, and is only unpacked.
cd "$dir"
apt download cinder-common || { apt update; apt download cinder-common; }
dpkg-deb -x cinder-common_*.deb common
rm cinder-common_*.deb

mkdir seed
for service in keystone cinder; do
  cat >"$service.conf" <<END
[DEFAULT]
log_file = $dir/install.log
[database]
connection = sqlite:///$dir/seed/$service.db
sqlite_synchronous = false
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = $dir/seed/keys
[fernet_receipts]
key_repository = $dir/seed/keys
END
done
keystone() { $python -W ignore /usr/bin/keystone-manage --config-file keystone.conf "$@"; }
trap 'tail -n 20 install.log >&2' ERR
$python -W ignore common/usr/bin/cinder-manage --config-file cinder.conf db sync &
keystone db_sync
keystone fernet_setup --keystone-user "$(id -un)" --keystone-group "$(id -gn)"
keystone bootstrap --bootstrap-password secret --bootstrap-region-id RegionOne
wait $!

# Without this, a cursor that Keystone leaves open locks out its own next write.
$python -c 'import sqlite3; sqlite3.connect("seed/keystone.db").execute("PRAGMA journal_mode=WAL")'

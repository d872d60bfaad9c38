#!/usr/bin/env bash
# Installs NFS-Ganesha and libnfs's client tools from Debian, and starts no service.
# Needs root. Run it through ../install.sh.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

packages=(nfs-ganesha nfs-ganesha-vfs rpcbind libnfs-utils iproute2)
if dpkg -s "${packages[@]}" >/dev/null 2>&1; then exit 0; fi

if [[ ! -e /usr/sbin/policy-rc.d ]]; then
  trap 'rm -f /usr/sbin/policy-rc.d' EXIT
  printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
  chmod +x /usr/sbin/policy-rc.d
fi
apt-get -qq -o DPkg::Lock::Timeout=600 update
DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install -y --no-install-recommends "${packages[@]}"

#!/usr/bin/env bash
# Unpacks promtool from Debian's package into $1, without installing a service.
set -euo pipefail
cd "$1"

download() { apt-get -qq -o APT::Sandbox::User=root download prometheus; }
download || { apt-get -qq -o DPkg::Lock::Timeout=600 update; download; }
dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=3 ./usr/bin/promtool
rm prometheus_*.deb

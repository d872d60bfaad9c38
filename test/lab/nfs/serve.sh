# Serves $1/ganesha.conf until standard input closes. It runs as process 1 of new
# PID and mount namespaces, so its end is the end of all that it started.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
cd "$1"

# Ganesha 4.3 honours Bind_Addr only where there is an IPv6 address besides ::1.
# One is lent while it starts, by one server at a time.
exec 9<"$2"
flock 9
lent=
if (($(ip -6 -o addr | wc -l) <= 1)); then ip addr add fe80::1/128 dev lo && lent=yes; fi
give_back() { if [[ $lent ]]; then ip addr del fe80::1/128 dev lo; fi; lent=; }
trap give_back EXIT

# With NFSv3 on, it also insists on rpcbind. This one has only a private Unix socket.
grep '^local' /etc/netconfig >netconfig
mount -t tmpfs run /run
unshare --mount sh -ec 'mount --bind netconfig /etc/netconfig; exec rpcbind -f' 9<&- &
until [[ -S /run/rpcbind.sock ]]; do kill -0 $!; sleep 0.02; done

: >log
ganesha.nfsd -F -f "$PWD/ganesha.conf" -L "$PWD/log" -p /run/ganesha.pid 9<&- >&2 &
until grep -q 'NFS SERVER INITIALIZED' log; do kill -0 $!; ((SECONDS < 180)); sleep 0.05; done
give_back
exec 9<&-

echo ready
read -r || true

#!/usr/bin/env bash
# Fills the directory $1 with Kubernetes, a container runtime and one small image.
# Needs Debian 12 and micromamba. Run it through ../install.sh.
set -euo pipefail

dir=$1
rmdir "$dir" # micromamba wants to make it
micromamba create -q -y -p "$dir" --override-channels -c conda-forge \
  kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0

# Debian's packages are only unpacked, so no service is registered on the host.
mkdir "$dir/deb"
cd "$dir/deb"
download() { apt-get -qq -o APT::Sandbox::User=root download containerd runc containernetworking-plugins busybox-static; }
download || { apt-get -qq update; download; }
for deb in *.deb; do dpkg -x "$deb" .; rm "$deb"; done
ln -sr usr/bin/{containerd,containerd-shim-runc-v2,ctr} usr/sbin/runc "$dir/bin"

# The image is every pod's sandbox, and what the tests' pods run.
mkdir -p image/root/{bin,etc,tmp}
chmod 1777 image/root/tmp
cp bin/busybox image/root/bin
for name in $(bin/busybox --list); do [[ $name == busybox ]] || ln -s busybox "image/root/bin/$name"; done
cd image
tar -C root --owner=0 --group=0 -cf layer.tar .
sum=$(sha256sum <layer.tar)
cat >config.json <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "inf"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${sum%% *}"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["lab.test/busybox:1"], "Layers": ["layer.tar"]}]' >manifest.json
tar -cf "$dir/busybox.tar" manifest.json config.json layer.tar

#!/usr/bin/env bash
# build.sh PYTHON FOLDER: makes a Debian 12 disk image in FOLDER, with the full install and all three units.
# It needs root, debootstrap and Python 3.11, which Debian 12 has. The Debian root and the wheels are kept for the next run.
set -euo pipefail
python=$1 work=$2
top=$(cd "$(dirname "$0")/../.." && pwd)
root=$work/root wheels=$work/root/root/wheels
mkdir -p "$work"

if [ ! -e "$work/debian-ready" ]; then
  debootstrap --variant=minbase --include=systemd-sysv,udev,dbus,kmod,linux-image-cloud-amd64,python3-venv,mosquitto bookworm "$root"
  touch "$work/debian-ready"
fi
torch=$("$python" -c 'import importlib.metadata as installed; print(installed.version("torch"))')
"$python" -m pip download --quiet --dest "$wheels" "torch==$torch" hatchling "$top" \
  -r "$top/deploy/requirements-light.txt" -c "$top/deploy/requirements-torch.txt"

rm -rf "$root/root/stoker" "$root/etc/stoker" "$root"/opt/stoker*
mkdir "$root/root/stoker"
git -C "$top" ls-files -z | tar -C "$top" --null -T - -cf - | tar -C "$root/root/stoker" -xf -
env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin SYSTEMD_OFFLINE=1 PIP_NO_INDEX=1 PIP_FIND_LINKS=/root/wheels chroot "$root" sh -ec '
  cd /root/stoker
  deploy/install.sh
  /opt/stoker/bin/pip install --quiet .
  id stoker-fleet >/dev/null 2>&1 || useradd --system stoker-fleet
  cp deploy/systemd/stoker-broker.service deploy/systemd/stoker-coordinator.service hil_tests/boot/boot-check.service /etc/systemd/system
  systemctl enable boot-check
  systemctl mask serial-getty@ttyS0'
rm -f "$work/disk.img"
mkfs.ext4 -q -d "$root" "$work/disk.img" 6G

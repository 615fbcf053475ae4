#!/usr/bin/env bash
# check.sh PYTHON: the light install on an emulated Pi 4 core must decide as this machine does.
# It needs Debian 12 with apt's sources, and micromamba. Everything is unpacked under out/arm; nothing is installed.
set -euo pipefail
python=$1
top=$(cd "$(dirname "$0")/../.." && pwd)
work=$top/out/arm
mkdir -p "$work"/{lists/partial,cache/archives/partial,root}

if [ ! -x "$work/root/usr/bin/python3.11" ]; then
  touch "$work/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State::lists="$work/lists" -o Dir::State::status="$work/status" -o Dir::Cache="$work/cache"
    -o Debug::NoLocking=1)
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends python3.11 libstdc++6
  for package in "$work"/cache/archives/*.deb; do dpkg-deb -x "$package" "$work/root"; done
fi
[ -x "$work/qemu/bin/qemu-execve-aarch64" ] || micromamba create -q -y -p "$work/qemu" -c conda-forge qemu-execve-aarch64

rm -rf "$work/site"
"$python" -m pip install --quiet --no-deps --no-compile --target "$work/site" --only-binary :all: --python-version 3.11 \
  --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux_2_34_aarch64 \
  --platform manylinux2014_aarch64 -r "$top/deploy/requirements-light.txt"
"$python" -m pip install --quiet --no-deps --no-compile --upgrade --target "$work/site" "$top"

"$python" "$top/hil_tests/arm/decide.py" record "$work/decisions.json"
PYTHONPATH=$work/site "$work/qemu/bin/qemu-execve-aarch64" -cpu cortex-a72 -L "$work/root" \
  "$work/root/usr/bin/python3.11" -P "$top/hil_tests/arm/decide.py" compare "$work/decisions.json"

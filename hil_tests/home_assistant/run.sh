#!/usr/bin/env bash
# run.sh PYTHON [FOLDER]: installs Home Assistant in a folder of its own, and runs the check. It needs micromamba.
set -euo pipefail
home=${2:-out/home-assistant}
if [ ! -e "$home/ready" ]; then
  micromamba create -y -q -p "$home/python" -c conda-forge python=3.13 pip
  "$home/python/bin/pip" install --quiet --no-compile homeassistant==2026.2.3
  # What its MQTT and HTTP integrations import. It is started so that it installs nothing by itself.
  constraints=$("$home/python/bin/python" -c 'import homeassistant as h; print(h.__path__[0])')/package_constraints.txt
  "$home/python/bin/pip" install --quiet --no-compile -c "$constraints" paho-mqtt pyserial
  touch "$home/ready"
fi
"$1" -m hil_tests.home_assistant "$home/python/bin/python"

#!/usr/bin/env bash
# install-torch.sh PYTHON [PIP OPTION...]: installs torch's CPU build. PyPI's x86 build brings several GB of CUDA.
set -euo pipefail
python=$1
shift
wanted='torch>=2.9,<=2.13.0'
if [ "$(uname -m)" = aarch64 ]; then
  wanted='torch==2.9.1' # 2.10 dies on a Pi 4, and later builds need CUDA
elif [ "$(uname -s)" = Linux ] && ! grep -qE 'index-url|find-links' <<<"$("$python" -m pip config list)"; then
  set -- "$@" --index-url https://download.pytorch.org/whl/cpu
fi
"$python" -m pip install --quiet "$@" "$wanted"

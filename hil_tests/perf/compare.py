"""`perf`: both sides take turns, and each figure is the best of several, since other work can only slow it."""

import gc
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from hil_tests.perf import ours, peers
from hil_tests.wired.timing import agent_timing
from stoker.errors import InputError

log = logging.getLogger(__name__)

TURNS = 6
PACKAGES = ("torch>=2.9,<=2.13.0", "flwr", "stable-baselines3", "sb3-contrib")
_QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def peer_environment() -> Path:
    """Flower and the embedded broker cannot be installed together. It is made once, and kept."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stoker/peers"
    python = folder / "bin/python"
    if not (folder / "ready").exists():
        log.info("installing Flower and Stable-Baselines3 in %s", folder)
        pip = [str(python), "-m", "pip"]
        try:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            settings = subprocess.run([*pip, "config", "list"], capture_output=True, text=True, check=True).stdout
            if "index-url" not in settings and "find-links" not in settings:  # PyPI's build brings GBs of CUDA
                index = "--index-url", "https://download.pytorch.org/whl/cpu"
                subprocess.run([*pip, "install", "--quiet", *index, PACKAGES[0]], stdout=sys.stderr, check=True)
            subprocess.run([*pip, "install", "--quiet", *PACKAGES], stdout=sys.stderr, check=True)
        except subprocess.CalledProcessError as error:
            raise InputError(f"the peers could not be installed in {folder}; give --peer-python") from error
        (folder / "ready").touch()
    return python


def compare(python: Path, note: Callable[[str], None]) -> dict[str, Any]:
    with ExitStack() as stack:
        scratch, pipe = stack.enter_context(tempfile.TemporaryDirectory()), subprocess.PIPE
        variables = os.environ | _QUIET | {"FLWR_HOME": scratch}
        script = [str(python), "-I", peers.__file__]
        peer = stack.enter_context(subprocess.Popen(script, stdin=pipe, stdout=pipe, text=True, env=variables))

        def ask(name: str) -> float:
            assert peer.stdin and peer.stdout
            print(name, file=peer.stdin, flush=True)
            if answer := next((line for line in peer.stdout if line.startswith("figure ")), None):
                return float(answer.split()[1])
            raise InputError(f"{python} could not measure the peers; it needs {', '.join(PACKAGES[1:])}")

        result = {"peer_rss_mib": ask("rss_mib"), "peer_update_bytes": ask("update_bytes")}
        federation = ours.new_federation()
        pairs: list[tuple[str, str, ours.Measure, Callable[..., float]]] = [
            ("step_us", "predict_us", ours.step_us(), min),
            ("updates_per_s", "updates_per_s", ours.updates_per_s(federation, Path(scratch) / "fleet", stack), max),
            ("train_samples_per_s", "train_samples_per_s", ours.train_samples_per_s(federation), max),
        ]
        for name, theirs, measure, best in pairs:
            note(name)
            turns = [(measure(), ask(theirs)) for _ in range(TURNS)]
            result[name], result[f"peer_{theirs}"] = map(best, zip(*turns, strict=True))
        result["update_bytes"] = float(np.mean(federation.update_bytes))
    note("a running agent")
    gc.freeze()  # this process serves the plant, and a collection of all that training left would stall its replies
    ratios = {
        "step_ratio": result["peer_predict_us"] / result["step_us"],
        "update_bytes_ratio": result["peer_update_bytes"] / result["update_bytes"],
        "updates_ratio": result["updates_per_s"] / result["peer_updates_per_s"],
        "train_ratio": result["train_samples_per_s"] / result["peer_train_samples_per_s"],
    }
    return dict(sorted(result.items(), key=lambda item: item[0].removeprefix("peer_"))) | ratios | agent_timing()

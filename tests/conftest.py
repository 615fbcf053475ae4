import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}

from hil_tests.wired.processes import Processes, command
from stoker.policy.folder import policy_for
from stoker.tasks.tank.task import HotWaterTank

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def policy():
    return policy_for(HotWaterTank.spec())


@pytest.fixture(scope="session")
def data():
    """Public data sets, which are read in place and never committed."""
    folder = Path(os.environ.get("STOKER_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; STOKER_DATA names their folder")
    return folder


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path / "logs") as running:
        yield running


@pytest.fixture
def run(tmp_path):
    """Runs one of the three commands to its end, and checks its exit status."""

    def run(*arguments, status=0, input=""):
        done = subprocess.run(
            command(*arguments), cwd=tmp_path, input=input, capture_output=True, text=True, timeout=600
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run

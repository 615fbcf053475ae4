"""For tests that need a system program."""

import os
import shutil

import pytest


def need(program: str) -> str:
    """Its path. Without it the test is skipped, except in CI, where it fails."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/local/sbin")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return str(path)

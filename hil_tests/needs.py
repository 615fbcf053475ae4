"""For tests that need a system program."""

import os

import pytest

from hil_tests.wired.processes import find_program


def need(program: str) -> str:
    """Its path. Without it the test is skipped, except in CI, where it fails."""
    path = find_program(program)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return str(path)

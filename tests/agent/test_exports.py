"""`log --csv` and `replay --csv` write a whole new file, or nothing."""

import resource
import subprocess

import pytest

from hil_tests.wired.processes import command

both_commands = pytest.mark.parametrize("name", ["log", "replay"])


@pytest.fixture
def logged(run, site_file, tmp_path):
    """A site with one decision in its log, beside an empty folder `out`."""
    (tmp_path / "out").mkdir()
    run("agent", "run", site_file(), "--ticks", 1)
    return site_file()


@both_commands
def test_an_existing_file_is_left_as_it_is(run, logged, tmp_path, name):
    run("agent", name, logged, "--csv", "out/mine.csv")
    assert len((tmp_path / "out/mine.csv").read_text().splitlines()) == 2
    (tmp_path / "out/mine.csv").write_text("a year of readings")
    assert "out/mine.csv: it exists already" in run("agent", name, logged, "--csv", "out/mine.csv", status=2).stderr
    assert [file.read_text() for file in (tmp_path / "out").iterdir()] == ["a year of readings"]


@both_commands
def test_an_empty_log_leaves_no_file(run, site_file, tmp_path, name):
    assert "no decision is logged" in run("agent", name, site_file(), "--csv", "new.csv", status=2).stderr
    assert [file.name for file in tmp_path.iterdir()] == ["site.toml"]


@both_commands
def test_a_disk_that_fills_leaves_no_file_and_no_result(logged, tmp_path, name):
    done = subprocess.run(
        command("agent", name, logged, "--csv", tmp_path / "out/new.csv"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.splitlines()[-1] == f"error: {tmp_path}/out/new.csv: it could not be written: File too large"
    assert not list((tmp_path / "out").iterdir())


def test_a_pipe_is_written_to_and_a_missing_folder_is_named(run, logged):
    assert run("agent", "log", logged, "--csv", "/dev/stdout").stdout.startswith("time,dwelling,")
    assert "nowhere/new.csv: it could not" in run("agent", "log", logged, "--csv", "nowhere/new.csv", status=2).stderr

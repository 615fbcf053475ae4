"""A damaged store and a full disk. A limit on the size of files stands in for the disk."""

import resource
import subprocess
from pathlib import Path

import pytest

from coordinator import backup
from coordinator.enrolment import registry
from edge_agent.fleet import identity
from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.processes import command, wait_for
from stoker.files import write_atomic
from tests.coordinator import faults


@pytest.fixture
def fleet(tmp_path, processes, policy):
    fleet = LocalFleet(tmp_path, processes, [policy])
    fleet.start()
    wait_for(lambda: "link connected" in processes.log("coordinator") and faults.health(fleet) == 200, "health")
    return fleet


def limit_files(pid, size):
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_health_fails_while_an_idle_coordinator_could_commit_nothing(fleet, tmp_path):
    with fleet.open() as store:
        (code,) = registry.invite(store, {"flat": None})
    pid = fleet.processes.running["coordinator"].pid
    limit_files(pid, 4096)
    wait_for(lambda: faults.health(fleet) == 503, "the health check to fail")
    with pytest.raises(identity.Unreachable, match="cannot use its store or its disk"):
        identity.join(code, "hot-water-tank", tmp_path / "state")
    limit_files(pid, resource.RLIM_INFINITY)
    wait_for(lambda: faults.health(fleet) == 200, "health")
    assert identity.join(code, "hot-water-tank", tmp_path / "state").name == "flat"
    assert "is the disk full" in fleet.processes.log("coordinator")
    assert "Traceback" not in fleet.processes.log("coordinator")


def test_damage_that_only_enrolment_meets_fails_the_health_check(fleet, tmp_path):
    with fleet.open() as store:
        (code,) = registry.invite(store, {"flat": None})
    faults.break_table(fleet.root, "certificates")
    with pytest.raises(identity.Unreachable):
        identity.join(code, "hot-water-tank", tmp_path / "state")
    assert faults.health(fleet) == 503
    assert "store is damaged" in fleet.processes.log("coordinator")
    assert "Traceback" not in fleet.processes.log("coordinator")


def test_nothing_is_committed_to_a_write_ahead_log_that_was_deleted(desk):
    (desk.root / "fleet.db-wal").unlink()
    with pytest.raises(OSError, match="deleted while in use"):
        desk.send("a", desk.update("a"))


@pytest.mark.parametrize("words", [["status"], ["revoke", "a"], ["backup", "out/fleet.tar.gz"]], ids=lambda w: w[0])
def test_damage_in_the_middle_of_a_command_is_named(desk, run, tmp_path, words):
    desk.fleet.close()
    faults.break_table(desk.root, "devices")
    (tmp_path / "out").mkdir()
    error = run("coordinator", words[0], desk.root, *words[1:], status=2).stderr
    assert "fleet.db: the store is damaged" in error and "restore" in error
    assert not any((tmp_path / "out").iterdir())


def test_a_garbled_value_that_sqlite_does_not_notice_is_named_and_mended(desk, run, tmp_path):
    backup.back_up(desk.fleet, tmp_path / "fleet.tar.gz")
    desk.fleet.store.run("UPDATE releases SET weights = zeroblob(length(weights))")
    assert "the store is damaged" in run("coordinator", "rollback", desk.root, status=2).stderr
    backup.restore_backup(desk.root, tmp_path / "fleet.tar.gz")
    assert desk.send("a", desk.update("a"))[0].outcome == "accepted"


def test_a_backup_to_a_full_disk_says_so_and_leaves_nothing(desk, tmp_path):
    (tmp_path / "out").mkdir()
    done = subprocess.run(
        command("coordinator", "backup", desk.root, tmp_path / "out/fleet.tar.gz"),
        preexec_fn=lambda: limit_files(0, 40_000),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "fleet.tar.gz: it cannot be written" in done.stderr and not any((tmp_path / "out").iterdir())


def test_a_write_that_fails_names_its_file_and_leaves_no_part_of_it(tmp_path):
    write_atomic(tmp_path / "file", b"old")
    limit_files(0, 100)
    try:
        with pytest.raises(OSError) as raised:
            write_atomic(tmp_path / "file", bytes(1000))
    finally:
        limit_files(0, resource.RLIM_INFINITY)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"file": b"old"}
    assert raised.value.filename == str(tmp_path / "file")


@pytest.mark.parametrize("program", ["agent", "coordinator", "bench"])
def test_output_to_a_full_disk_gives_one_line_and_status_2(program):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command(program, "--help"), stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: No space left on device\n")

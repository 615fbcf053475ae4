import json
import stat
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from cryptography import x509

from coordinator.enrolment import brokers, registry
from edge_agent.fleet import identity
from hil_tests.needs import need
from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.sites import site_text
from stoker.errors import InputError
from stoker.tasks.tank.task import HotWaterTank
from stoker.wire import certificates


@pytest.fixture
def fleet(tmp_path, processes, policy):
    fleet = LocalFleet(tmp_path, processes, [policy])
    fleet.start()
    return fleet


def test_invite_join_and_revoke_from_the_command_line(run, fleet, tmp_path):
    for name in ("one", "two"):
        (tmp_path / f"{name}.toml").write_text(site_text(HotWaterTank, "tcp://127.0.0.1:1", state_dir=name))
    (code,) = run("coordinator", "invite", fleet.root, "flat-1", "--group", "elm-street").stdout.splitlines()
    run("agent", "join", code, "--site", "one.toml")
    assert "has been used" in run("agent", "join", code, "--site", "two.toml", status=2).stderr
    assert "running on this fleet" in run("coordinator", "run", fleet.root, status=2).stderr
    assert "never overwritten" in run("coordinator", "init", fleet.root, status=2).stderr
    run("coordinator", "revoke", fleet.root, "flat-1")
    device = json.loads(run("coordinator", "status", fleet.root, "--json").stdout)["devices"]["flat-1"]
    assert (device["revoked"], device["group"]) == (True, "elm-street")
    assert "flat-1 was revoked" in run("coordinator", "audit", fleet.root).stdout
    secret = [file for file in tmp_path.rglob("*") if file.is_file() and b"PRIVATE KEY" in file.read_bytes()]
    assert len(secret) == 8 and {stat.S_IMODE(file.stat().st_mode) for file in secret} == {0o600}


def test_a_code_expires_pins_the_ca_and_fits_the_model(fleet, tmp_path):
    with fleet.open() as store:
        (expired,), (good,) = registry.invite(store, {"a": None}, 1e-9), registry.invite(store, {"b": None})
    attempts = [
        (expired, "hot-water-tank", "has expired"),
        (msgspec.structs.replace(good, ca_fingerprint=bytes(32)), "hot-water-tank", "not the fleet that made"),
        (msgspec.structs.replace(good, token=bytes(16)), "hot-water-tank", "is not known"),
        (good, "smart-grid", "serves hot-water-tank, not smart-grid"),
    ]
    for code, model, message in attempts:
        with pytest.raises(InputError, match=message):
            identity.join(code, model, tmp_path / "state")
    first = identity.join(good, "hot-water-tank", tmp_path / "state")
    (tmp_path / "state/identity/membership.json").unlink()  # as if the answer had been lost
    assert identity.join(good, "hot-water-tank", tmp_path / "state") == first


def test_a_device_renews_its_certificate_even_after_it_has_expired(fleet):
    device = identity.load_identity(fleet.add_device("flat").parent / "state")
    assert not identity.renew_if_due(device)
    with fleet.open() as store:
        point = store.store.row("SELECT tls_point FROM devices")[0]
        old = store.authority.issue("flat", point, datetime.now(UTC) - timedelta(days=400))
        store.store.run("UPDATE certificates SET pem = ?", old)
        device.credentials.certificate.write_bytes(old)
        assert identity.renew_if_due(device)
        assert not certificates.needs_renewal(device.credentials.certificate.read_bytes(), datetime.now(UTC))
        registry.revoke(store, "flat")
    with pytest.raises(InputError, match="revoked"):
        identity.renew_if_due(device, datetime.now(UTC) + timedelta(days=300))


def test_a_certificate_that_is_not_yet_valid_names_the_clock(fleet, tmp_path):
    device = identity.load_identity(fleet.add_device("flat").parent / "state")
    issued = x509.load_pem_x509_certificate(device.credentials.certificate.read_bytes())
    assert datetime.now(UTC) - issued.not_valid_before_utc > timedelta(days=365)
    renew = (
        "import pathlib, sys; from edge_agent.fleet import identity; "
        "identity.renew_if_due(identity.load_identity(pathlib.Path(sys.argv[1])))"
    )
    behind = [need("faketime"), "-f", "-3y", sys.executable]
    done = subprocess.run([*behind, "-c", renew, tmp_path / "flat/state"], capture_output=True, text=True)
    assert "not yet valid" in done.stderr and "; check this machine's clock" in done.stderr


def test_server_certificates_and_the_crl_renew_themselves(desk):
    registry.revoke(desk.fleet, "a")
    assert not brokers.refresh(desk.fleet, datetime.now(UTC) + timedelta(days=100))
    assert brokers.refresh(desk.fleet, later := datetime.now(UTC) + timedelta(days=200))
    listed = x509.load_pem_x509_crl((desk.root / "broker/crl.pem").read_bytes())
    assert len(listed) == 1 and listed.next_update_utc > later + timedelta(days=300)
    assert not any(
        certificates.needs_renewal((desk.root / name).read_bytes(), later)
        for name in ("broker/broker.pem", "keys/coordinator.pem")
    )


@pytest.mark.parametrize("name", ["", "Flat", "a/b", "a+", "#", "a b", "a\n", "../x", "x" * 49, "coordinator", "a"])
def test_refuses_a_name_that_is_unsafe_reserved_or_taken(desk, name):
    with pytest.raises(InputError):
        registry.invite(desk.fleet, {name: "group"})
    assert desk.fleet.store.row("SELECT count(*) FROM invites")[0] == 0

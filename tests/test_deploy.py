import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hil_tests.needs import need

DEPLOY = Path(__file__).parents[1] / "deploy"


@pytest.mark.parametrize("unit", sorted((DEPLOY / "systemd").iterdir()), ids=lambda path: path.name)
def test_unit_is_valid_and_hardened(tmp_path, unit):
    analyze, copy = need("systemd-analyze"), tmp_path / unit.name
    need("mosquitto")
    copy.write_text(unit.read_text().replace("/opt/stoker/bin", str(Path(sys.executable).parent)))
    verified = subprocess.run([analyze, "verify", "--recursive-errors=no", copy], capture_output=True, text=True)
    assert (verified.returncode, verified.stderr) == (0, "")
    report = subprocess.check_output([analyze, "security", "--offline=true", copy], text=True)
    assert float(re.search(r"exposure level for .*: (\d+\.\d)", report)[1]) <= 2.5


def test_usb_serial_drivers_are_loaded_before_the_agents_devices_are_allowed():
    text = (DEPLOY / "systemd/stoker-agent.service").read_text()

    def listed(key):
        return " ".join(re.findall(rf"^{key}=(.*)", text, re.MULTILINE)).split()

    for group, module in {"char-ttyUSB": "usbserial", "char-ttyACM": "cdc_acm"}.items():
        assert group in listed("DeviceAllow")
        assert f"modprobe@{module}.service" in set(listed("Wants")) & set(listed("After"))


def closed_to_others(folder):
    """What the service's user could not read or enter."""
    modes = {path: path.stat().st_mode for path in folder.rglob("*") if not path.is_symlink()}
    return [path for path, mode in modes.items() if mode & 0o005 != mode >> 6 & 0o005]


def test_the_light_install_runs_without_torch_whatever_the_umask_and_can_be_repeated(tmp_path):
    def install():
        variables = os.environ | {"DESTDIR": str(tmp_path), "PYTHON": sys.executable}
        subprocess.run([DEPLOY / "install.sh", "--light"], env=variables, check=True, capture_output=True, umask=0o027)
        assert closed_to_others(tmp_path) == []

    site, programs = tmp_path / "etc/stoker/site.toml", tmp_path / "opt/stoker/bin"
    install()
    site.write_text(edited := site.read_text().replace("/var/lib/stoker", "state").replace(":5020", ":1"))
    (tmp_path / "opt/stoker.d").chmod(0o750)  # as version 0.2.0 left it
    install()
    assert site.read_text() == edited and (tmp_path / "etc/systemd/system/stoker-agent.service").exists()
    assert subprocess.run([programs / "python", "-I", "-c", "import torch"], capture_output=True).returncode == 1
    counters = subprocess.check_output(
        [programs / "stoker-agent", "run", site, "--ticks", "2", "--speed", "3000", "--json"], cwd=tmp_path
    )
    assert json.loads(counters)["ticks"] == 2
    assert "nibe" in subprocess.check_output([programs / "stoker-agent", "profiles"], text=True, cwd=tmp_path)


def test_alert_rules_fire(tmp_path):
    def case(alarm, alert, severity, summary):
        labels = {"alarm": alarm, "device": "flat", "group": "house"}
        series = "stoker_device_alarm{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"
        expected = [
            {
                "exp_labels": labels | {"severity": severity},
                "exp_annotations": {"summary": f"flat in house has {summary}."},
            }
        ]
        checks = [{"eval_time": "20m", "alertname": alert, "exp_alerts": expected}]
        return {"interval": "1m", "input_series": [{"series": series, "values": "1x30"}], "alert_rule_test": checks}

    cases = [
        case("silent", "StokerDeviceSilent", "warning", "been silent for over an hour"),
        case(
            "disinfection_overdue", "StokerDisinfectionOverdue", "critical", "had no confirmed disinfection for 8 days"
        ),
    ]
    (tmp_path / "test.yml").write_text(
        json.dumps({"rule_files": [str(DEPLOY / "prometheus/alerts.yml")], "tests": cases})
    )
    done = subprocess.run([need("promtool"), "test", "rules", tmp_path / "test.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

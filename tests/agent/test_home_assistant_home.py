"""A home whose readings, prices and forecasts all come from an imitation of Home Assistant's REST API."""

import json
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from edge_agent.feeds.feeds import Feeds
from edge_agent.home_assistant.discovery import Discovery
from edge_agent.site_reader import load_site
from hil_tests.wired.sites import site_text
from stoker.errors import InputError
from stoker.tasks.home.task import HomeEnergy
from tests.agent.stepped import TUESDAY_S

EXAMPLE = (Path(__file__).parents[2] / "examples/home-assistant.toml").read_text()
HOUR_S = TUESDAY_S  # a plan depends on the time of day


def hourly(time_key, key, values, first_s=HOUR_S):
    return [
        {time_key: datetime.fromtimestamp(first_s + 3600 * n, UTC).isoformat(), key: v} for n, v in enumerate(values)
    ]


def state(value, unit, **attributes):
    return {"state": str(value), "attributes": {"unit_of_measurement": unit, **attributes}}


@pytest.fixture
def entities():
    sun = hourly("period_start", "pv_estimate", [0] * 3 + [0.5] * 21)
    return {
        "sensor.grid_power": state(900, "W"),
        "sensor.solar_power": state(0, "W"),
        "sensor.battery_power": state(0, "W"),
        "sensor.battery_state_of_charge": state(12, "%"),
        "sensor.nordpool": state(0.01, "EUR/kWh", raw_today=hourly("start", "value", [0.01] * 2 + [0.4] * 28)),
        "sensor.solcast_today": state(9, "kWh", detailedForecast=sun[:9], detailedHourly=sun[:9]),
        "sensor.solcast_tomorrow": state(9, "kWh", detailedForecast=sun[9:]),
        "weather.home": state("cloudy", None, temperature_unit="°F"),
    }


@pytest.fixture
def site(tmp_path, entities, monkeypatch):
    monkeypatch.setattr("edge_agent.feeds.source.FIRST_WAIT_S", 60)  # for a busy machine

    class Api(BaseHTTPRequestHandler):
        def answer(self, found):
            self.send_response(200 if found else 404)
            self.end_headers()
            self.wfile.write(json.dumps(found).encode())

        def do_GET(self):
            name = self.path.removeprefix("/api/states/")
            self.answer(name in entities and entities[name] | {"entity_id": name})

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            assert self.path == "/api/services/weather/get_forecasts?return_response"
            forecast = [each | {"humidity": 80} for each in hourly("datetime", "temperature", [41, 50, 59])]
            self.answer({"changed_states": [], "service_response": {asked["entity_id"]: {"forecast": forecast}}})

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        text = EXAMPLE.replace("homeassistant.local:8123", f"127.0.0.1:{server.server_port}")
        (tmp_path / "site.toml").write_text(text.partition("[local_broker]")[0])
        (tmp_path / "ha-token").write_text("token")
        yield tmp_path / "site.toml"
        server.shutdown()


def feeds_of(site):
    with closing(Feeds(load_site(site))) as feeds:
        feeds.start()
        return feeds.values(HOUR_S), feeds.faults(HOUR_S)


def test_prices_and_forecasts_come_from_entities(site):
    values, faults = feeds_of(site)
    assert not faults and values["prices"][0, [7, 8]].tolist() == [0.01, 0.4]
    assert values["solar_forecast_kw"][0, [0, 10, 80]].tolist() == [0, 0.25, 0.5]
    assert values["outdoor_forecast_c"][0, [0, 2, 9]] == pytest.approx([5, 7.5, float("nan")], nan_ok=True)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('unit = "kW"', "", "give solar_forecast_kw.unit as kW or W"),
        ('"detailedForecast"', '"watts"', "it has no attribute watts; it has unit_of_measurement, detailedForecast"),
        ("weather.home", "weather.away", "weather.away: there is no such entity"),
    ],
)
def test_a_forecast_that_cannot_be_used_names_the_cause_and_leaves_the_prices(site, old, new, fault):
    site.write_text(site.read_text().replace(old, new))
    values, faults = feeds_of(site)
    assert len(faults) == 1 and fault in faults[0] and values["prices"][0, 0] == 0.01


def test_an_entity_needs_a_home_assistant(site):
    site.write_text(site.read_text().replace('[prices]\ndevice = "ha"', '[prices]\ndevice = "other"'))
    with pytest.raises(InputError, match=r"prices\.device: name a device"):
        load_site(site)


def test_check_shows_the_present_price(run, site, entities):
    this_hour_s = time.time() // 3600 * 3600  # `check` runs on real time
    entities["sensor.nordpool"]["attributes"]["raw_today"] = hourly("start", "value", [0.01] * 3, this_hour_s)
    site.write_text(site.read_text().partition("[solar_forecast_kw]")[0])
    assert "price: 0.01 EUR/kWh now" in run("agent", "check", site).stdout


def test_a_shadow_run_shows_the_tariff_the_plan_and_the_saving(run, site):
    run("agent", "run", site, "--ticks", 1, "--epoch", time.time(), HOUR_S)
    shown = run("agent", "status", site).stdout
    assert "a kWh bought costs 0.16 EUR, and one sold earns 0" in shown and "battery charges from the grid" in shown
    assert "it would have saved 0.00 EUR today" in shown
    plan = json.loads(run("agent", "status", site, "--json").stdout)["home"]["plan"]
    assert len(plan["battery_pct"]) == 96 and max(plan["battery_pct"][:8]) > 40 > plan["battery_pct"][0]


def test_every_entity_has_a_name_of_its_own_and_amounts_have_their_class(tmp_path):
    (tmp_path / "site.toml").write_text(site_text(HomeEnergy, "tcp://127.0.0.1:1"))
    configs = Discovery(load_site(tmp_path / "site.toml"), "Home", "homeassistant").configs().values()
    classes = {config["name"]: config.get("device_class") for config in configs}
    assert len(classes) == len(configs)
    wanted = {"Battery charge": "battery", "Battery power": "power", "Saved today": "monetary", "Room": "temperature"}
    assert wanted.items() <= classes.items()

"""What the agent understands of its prices, from a file and from a real broker, and what it says about them."""

import json
import socket
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from edge_agent.commands import check
from edge_agent.drivers.logins import BrokerLogin
from edge_agent.feeds.prices import PriceFeed
from edge_agent.site_reader import load_site
from hil_tests.needs import need
from hil_tests.wired.processes import Processes, wait_for
from stoker.errors import InputError
from stoker.wire.link import Link

SITE = """
task = "home-energy"
timezone = "Europe/Brussels"
[signals]
grid_kw = {{ value = 1 }}
fuse_kw = {{ value = 22 }}
{broker}
[prices]
"""
HOUR_S = int(time.time()) // 3600 * 3600
STARTS = [datetime.fromtimestamp(HOUR_S + 3600 * hour, UTC) for hour in range(6)]


def site_with(folder, prices, port=1):
    broker = f'[local_broker]\nhost = "127.0.0.1"\nport = {port}' if port else ""
    (folder / "site.toml").write_text(SITE.format(broker=broker) + prices)
    return load_site(folder / "site.toml")


def records(start="start", value="value", price=0.25, starts=STARTS):
    return [{start: each.isoformat(), value: price} for each in starts]


def feed_after(folder, message, keys=""):
    site = site_with(folder, f'topic = "prices"\n{keys}')
    feed = PriceFeed(site, site.file.prices)
    feed._take_message("prices", json.dumps(message).encode())
    return feed


@pytest.mark.parametrize(
    "message",
    [
        records(),
        records("start", "price"),
        records("start_time", "price"),
        records("start_time", "price_per_kwh"),
        records("time", "price"),
        records("hour", "price"),
        [each | {"value_exc_vat": 0.2, "is_capped": False} for each in records("start", "value_inc_vat")],
        [
            each | {"end": (HOUR_S + 3600 * n + 3600) * 1000}
            for n, each in enumerate(records("start", "price_ct_per_kwh", 25))
        ],
        {
            "attributes": {
                "unit_of_measurement": "c/kWh",
                "today": [25, 25],
                "raw_today": records(price=25)[:2],
                "raw_tomorrow": records(price=25)[2:],
            }
        },
    ],
)
def test_the_forms_of_home_assistants_integrations(tmp_path, message):
    feed = feed_after(tmp_path, message)
    status = feed.status(HOUR_S + 60)
    assert (status["price"], status["price_unit"]) == (0.25, "EUR/kWh") and not feed.faults(HOUR_S)
    assert datetime.fromisoformat(status["prices_until"]).timestamp() == HOUR_S + 6 * 3600


def test_nord_pools_flag_for_cents_keeps_the_currency(tmp_path):
    message = {"price_in_cents": True, "currency": "NOK", "unit": "kWh", "raw_today": records(price=25)}
    feed = feed_after(tmp_path, message, '[limits]\ncurrency = "NOK"\nbuy_fee = 1')
    assert feed.status(HOUR_S)["price"] == 0.25 and not feed.faults(HOUR_S)
    assert "the prices are in" in feed_after(tmp_path, message).faults(HOUR_S)[0]


def test_cents_are_refused_until_the_site_file_names_them(tmp_path):
    refused = feed_after(tmp_path, records(price=25))
    assert refused.status(HOUR_S)["price"] is None and "give prices.unit" in refused.faults(HOUR_S)[0]
    assert feed_after(tmp_path, records(price=25), 'unit = "ct/kWh"').status(HOUR_S)["price"] == 0.25
    with pytest.raises(InputError, match=r"prices\.unit"):
        site_with(tmp_path, 'topic = "prices"\nunit = "cheap"')


@pytest.mark.parametrize(
    "message", [[], {}, 7, [[1]], [{"start": "soon", "value": 1}], records(price=None), records(price="x")]
)
def test_a_bad_message_leaves_the_earlier_prices(tmp_path, message):
    feed = feed_after(tmp_path, records())
    feed._take_message("prices", json.dumps(message).encode())
    assert feed.status(HOUR_S)["price"] == 0.25 and feed.faults(HOUR_S)[0].startswith("the price message: ")


@pytest.mark.parametrize(
    ("header", "days_ago", "keys", "fault"),
    [
        ("price [EUR/MWh]", 0, "", None),
        ("price [EUR/MWh]", 2, "", "no prices are known for now"),
        ("price [SEK/MWh]", 0, "", "the prices are in SEK, and the fees in EUR"),
        ("price [SEK/MWh]", 0, '[limits]\ncurrency = "SEK"\nbuy_fee = 1', None),
        ("price", 0, "", "give prices.unit"),
    ],
)
def test_check_gives_the_present_price_or_a_fault(run, tmp_path, header, days_ago, keys, fault):
    rows = [f"{HOUR_S + 3600 * (hour - 24 * days_ago)},80" for hour in range(6)]
    (tmp_path / "prices.csv").write_text("\n".join([f"start,{header}", *rows]))
    site_with(tmp_path, f'file = "prices.csv"\n{keys}', port=None)
    result = json.loads(run("agent", "check", "site.toml", "--json", status=int(bool(fault))).stdout)
    assert fault in result["faults"][0] if fault else result["price"] == 0.08


def test_prices_from_the_broker_are_there_in_the_first_tick_and_after_a_restart_without_it(run, tmp_path):
    need("mosquitto")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    site_with(tmp_path, 'topic = "prices"', port)
    heard = {}
    link = Link([("127.0.0.1", port)], BrokerLogin("assistant"), heard.__setitem__)
    with Processes(tmp_path / "logs") as processes, closing(link):
        processes.start("broker", "mosquitto", "-c", tmp_path / "broker.conf")
        link.subscribe(["prices"])
        link.start()
        wait_for(lambda: link.connected, "the broker")
        link.publish("prices", json.dumps(records()).encode(), retain=True)
        wait_for(lambda: heard, "the message")
        assert "price: 0.25 EUR/kWh now; known until" in run("agent", "check", "site.toml").stdout
        assert "price 0.25 EUR/kWh now" in run("agent", "run", "site.toml", "--ticks", 1).stderr
    run("agent", "run", "site.toml", "--ticks", 1)
    assert "price     0.25 EUR/kWh now" in run("agent", "status", "site.toml").stdout
    assert [line.rpartition(",")[2] for line in run("agent", "log", "site.toml").stdout.splitlines()] == [
        "price",
        "0.25",
        "0.25",
    ]


@pytest.mark.parametrize(("price", "unit", "doubted"), [(190, "kWh", True), (0.19, "MWh", True), (190, "MWh", False)])
def test_prices_that_are_a_thousand_times_off_are_a_fault(tmp_path, price, unit, doubted):
    faults = feed_after(tmp_path, records(price=price), f'unit = "EUR/{unit}"').faults(time.time())
    assert any("check prices.unit" in fault for fault in faults) == doubted


def test_check_doubts_fees_in_cents_and_a_password_that_cannot_be_read(tmp_path):
    site = site_with(tmp_path, 'file = "prices.csv"\n[limits]\nbuy_fee = 12\nvat_pct = 0.21')
    assert [doubt.split()[0] for doubt in check.report(site)["doubts"]] == ["limits.buy_fee", "limits.vat_pct"]
    with pytest.raises(InputError, match=r"local_broker\.password_file"):
        check.report(site_with(tmp_path, 'file = "prices.csv"', port='1\nusername = "a"\npassword_file = "absent"'))


@pytest.mark.parametrize("source", ['file = "prices.csv"', 'topic = "prices"'])
def test_check_says_once_that_the_local_broker_cannot_be_reached(tmp_path, source):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = check.report(site_with(tmp_path, source, deaf.getsockname()[1]))
    assert check.as_text(result).count("fault: the local broker is offline") == 1
    assert sum("the local broker" in fault for fault in result["faults"]) == 1


def test_a_price_file_that_was_away_for_a_while_is_no_fault_once_it_is_back(tmp_path):
    (file := tmp_path / "prices.json").write_text(json.dumps(records()))
    site = site_with(tmp_path, 'file = "prices.json"\nunit = "EUR/kWh"')
    with closing(PriceFeed(site, site.file.prices)) as feed:
        feed.start()
        assert not feed.faults(HOUR_S)
        away = file.rename(tmp_path / "away")
        wait_for(lambda: feed.faults(HOUR_S), "the fault")
        away.rename(file)
        wait_for(lambda: not feed.faults(HOUR_S), "the fault to end", 20)

"""What a home pays and earns, in any currency."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent import Controller
from stoker.clock import Moment
from stoker.errors import InputError
from stoker.tasks.home.limits import HomeLimits

FRIDAY = datetime(2029, 1, 5, tzinfo=UTC)
HOME = {"grid_kw": 1.0, "fuse_kw": 20, "battery_pct": 20, "battery_kw": 0, "battery_kwh": 10, "battery_max_kw": 5}
NIGHT = {"fee": -0.2, "start": "23:00", "end": "06:00"}


def prices(when=FRIDAY, **limits):
    return HomeLimits.model_validate(limits).prices(np.full(96, 0.1), Moment.of(when).local_s)


def test_fees_by_hour_day_and_month_come_before_vat():
    fees = [
        {"fee": 0.05, "start": "22:00", "end": "02:00"},
        {"fee": 1, "days": ["saturday"]},
        {"fee": 9, "months": [2]},
    ]
    buy, sell = prices(FRIDAY.replace(hour=12), buy_fee=0.1, vat_pct=20, time_of_use=fees)
    assert buy[[0, 39, 40, 48, 55, 56]] == pytest.approx(1.2 * np.array([0.2, 0.2, 0.25, 1.25, 1.25, 1.2]))
    assert sell == pytest.approx(0.09)


@pytest.mark.parametrize("export_price", [0, 0.07, -0.03])
def test_import_and_export_are_billed_apart(export_price):
    limits = HomeLimits(import_price=0.3, export_price=export_price)
    assert limits.bill(np.array([4.0, -4.0]), np.full(2, np.nan)) == pytest.approx([0.3, -export_price])


@pytest.mark.parametrize("fee", [{"fee": 1, "start": "07:10"}, {"fee": 1, "days": ["funday"]}, {"start": "07:00"}])
def test_a_wrong_fee_is_refused_by_its_key(fee):
    with pytest.raises(InputError, match=r"limits\.time_of_use\.0"):
        Controller.load("home-energy", limits={"time_of_use": [fee]})


def test_a_fixed_tariff_needs_no_prices_and_fills_the_battery_at_night():
    controller = Controller.load("home-energy", limits={"import_price": 0.3, "export_price": 0, "time_of_use": [NIGHT]})
    decision = controller.step(HOME, FRIDAY.replace(hour=5))
    assert decision.source == "policy" and decision.commands["battery_least_kw"] > 1
    assert controller.step(HOME, FRIDAY.replace(hour=12)).commands["battery_least_kw"] < -1


@settings(max_examples=15, deadline=None)
@given(st.floats(2, 5000), st.integers(0, 95))
def test_the_currency_does_not_change_the_decision(rate, quarter):
    curve = np.roll(0.3 + 0.15 * np.sin(np.arange(96) / 15), quarter)

    def decide(rate):
        limits = {"currency": "HUF", "buy_fee": 0.12 * rate, "sell_fee": 0.01 * rate, "peak_price": 0.1 * rate}
        return Controller.load("home-energy", limits=limits).step(HOME | {"prices": rate * curve}, FRIDAY).commands

    assert decide(rate) == pytest.approx(decide(1), abs=0.3)


@pytest.mark.parametrize("limits", [{"peak_price": 10}, {"time_of_use": [{"fee": -8}]}, {"import_price": 27}])
def test_any_amount_that_looks_like_cents_is_doubted(limits):
    (doubt,) = HomeLimits(**limits).doubts()
    assert next(iter(limits)) in doubt and not HomeLimits().doubts()

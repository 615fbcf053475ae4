"""What a heat forecast sees, and when it gives way to ridge."""

from datetime import date

import numpy as np
import pytest
import torch

from edge_agent.roles.history import History
from stoker.errors import InputError
from stoker.forecasts.days_off import FIRST_MONDAY, ForecastLimits, holidays_in
from stoker.forecasts.heat_load import HeatLoad
from stoker.forecasts.ridge import Ridge
from stoker.learning.forecast_learner import ForecastLearner
from stoker.plants.metered import substations
from stoker.policy.network import Layout
from stoker.settings import validate

HISTORY = substations(1, 101).history(0)
NAMES = np.array([span.name.rpartition("_")[0] for span in HeatLoad.features])


def error(model, windows):
    return np.nanmean(np.abs(windows.read(model(windows.features))[0] - windows.truth))


def test_a_holiday_looks_like_the_sunday_before_and_changes_no_other_day():
    sunday, wednesday = 24 * (7 * 8 + 6), 24 * (7 * 9 + 2)
    assert HISTORY["local_s"][sunday] // 86_400 % 7 == 6
    hours = np.arange(len(HISTORY["local_s"]))
    history = HISTORY | {"heat_kwh": 10.0 + 5 * (hours % 24 > 12) * (hours // 24 % 7 < 6)}
    origins, holidays = np.array([sunday, wednesday, wednesday + 24]), [HISTORY["local_s"][wednesday] // 86_400]
    usual, marked = (HeatLoad.windows(each, origins).features for each in (history, history | {"holidays": holidays}))
    week = marked[:, NAMES == "usual_week"] + 1.5 * marked[:, NAMES == "usual_day"]
    assert np.ptp(week[1]) < 1e-6 < np.ptp(week[2])
    assert np.allclose(*marked[:2, NAMES == "calendar"], atol=1e-6) and (marked[[0, 2]] == usual[[0, 2]]).all()


def test_holidays_follow_the_place_and_an_unknown_place_is_refused():
    epiphany = (date(2027, 1, 6) - FIRST_MONDAY).days
    assert [epiphany in holidays_in(place) for place in ("PL", "de-by", "DE-HH")] == [True, True, False]
    with pytest.raises(InputError, match="ISO 3166"):
        validate(ForecastLimits, {"holidays": "Poland-X"}, "site.toml")


def test_a_weather_forecast_lowers_the_error():
    sites, errors = substations(6, 101), []
    for lacking in ({}, {"outdoor_in_24h_c": HISTORY["outdoor_c"] * np.nan}):
        parts = [HeatLoad.datasets(sites.history(n) | lacking, 1500, np.random.default_rng(0)) for n in range(6)]
        errors.append([error(Ridge.fit(*part), part[1]) for part in parts])
    assert np.divide(*errors).min() < 0.9


def test_a_network_gives_way_to_ridge_as_far_as_validation_days_say():
    dataset, held_out = HeatLoad.datasets(HISTORY, 1000, np.random.default_rng(0))
    ridge = Ridge.fit(dataset, held_out)

    def astray(features):
        return np.full((len(features), 48), 9.0)

    def exact(features):
        return np.tile(np.nan_to_num(held_out.targets), 2)

    assert [ridge.share_beside(each, held_out) for each in (astray, exact)] == [1, 0]
    assert error(ridge.blended(astray, 1), held_out) == pytest.approx(error(ridge, held_out))
    assert ridge.share_beside(astray, held_out[:3]) == 0


def test_readings_that_were_saved_before_the_weather_forecast_existed_are_kept():
    saved = {name: values for name, values in HISTORY.items() if name != "outdoor_in_24h_c"}
    arrays = History(HeatLoad, saved, 0.0, {}).arrays
    assert (arrays["heat_kwh"] == HISTORY["heat_kwh"]).all() and np.isnan(arrays["outdoor_in_24h_c"]).all()


def test_the_learner_draws_only_from_the_generator_that_it_is_given(monkeypatch):
    monkeypatch.setattr("stoker.learning.forecast_learner.WINDOWS", 100)
    layout = Layout(weights := HeatLoad.new_weights(np.random.default_rng(0)))
    learner, start = ForecastLearner(HeatLoad, layout), layout.flatten(weights)[None]
    first, second = (learner.learn(start, HISTORY, torch.Generator().manual_seed(0)).deltas for _ in range(2))
    assert first.any() and (first == second).all()

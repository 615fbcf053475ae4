from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from stoker.errors import InputError
from stoker.series.logs import Columns, read_log
from stoker.series.table import Reading

COLUMNS = Columns(["oven_c", "feed_c"], ["valve_pct"], optional=["feed_c"])
NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(header, rows, period_s=2.0):
        start = datetime(2026, 3, 2, tzinfo=UTC)
        lines = [f"{(start + timedelta(seconds=s)).isoformat()},{','.join(map(str, rest))}" for s, *rest in rows]
        (tmp_path / "log.csv").write_text("\n".join([f"time,{header}", *lines]))
        return [each.rows for each in read_log(tmp_path / "log.csv", COLUMNS, period_s, Reading()).values()]

    return read


def test_missing_rows_empty_cells_and_overrides_are_gaps(read):
    rows = [
        (0, 50, 1, 0),
        (2, 51, 2, 0),
        (6, 53, 4, 0),
        (8, 54, "", 0),
        (10, 55, 6, 1),
        (12, 56, 7, 0),
        (9000, 57, 8, 0),
    ]
    (log,) = read("OVEN_C [°C],Valve Pct,override", rows)
    np.testing.assert_array_equal(log[:, 2], [1, 2, NAN, 4, NAN, NAN, 7, NAN, NAN, NAN, NAN, 8])
    assert np.isnan(log[:, 1]).all() and log[4, 0] == 54


def test_a_logger_that_jitters_and_drifts_stays_on_the_ticks(read):
    times_s = 0.101 * np.arange(500) + np.random.default_rng(0).uniform(0, 0.02, 500)
    (log,) = read("oven_c,valve_pct", [(s, tick, tick) for tick, s in enumerate(times_s)], 0.1)
    np.testing.assert_array_equal(log[:, [0, 2]].T, [np.arange(500)] * 2)


def test_a_faster_log_gives_samples_of_signals_and_means_of_commands(read):
    (log,) = read("oven_c,valve_pct", [(s / 2, s, s) for s in range(12)])
    np.testing.assert_allclose(log[:, [0, 2]], [[0, 1.5], [4, 5.5], [8, 9.5]])


def test_a_value_that_is_logged_only_when_it_changes_holds(read):
    (log,) = read("oven_c,feed_c,valve_pct", [(2 * t, 50, {0: 20, 10: 25}.get(t, ""), 1) for t in range(20)])
    np.testing.assert_array_equal(log[:, 1], [20] * 10 + [25] * 10)


def test_each_dwelling_is_a_site_and_a_table_of_tags_is_one(read):
    first, second = read("dwelling,oven_c,valve_pct", [(2 * t, f"line {n}", t, n) for t in range(5) for n in (1, 2)])
    assert (first[:, 2].tolist(), second[:, 2].tolist(), second[:, 0].tolist()) == ([1] * 5, [2] * 5, [0, 1, 2, 3, 4])
    (log,) = read("name,value", [(2 * t, name, t) for t in range(5) for name in ("oven_c", "valve_pct")])
    assert log[:, 0].tolist() == log[:, 2].tolist() == [0, 1, 2, 3, 4]


def test_a_released_agents_commands_count_only_if_they_were_written(read):
    (log,) = read("oven_c,valve_pct,written", [(0, 50, 1, 1), (2, 50, 2, 0), (4, 50, 3, 1)])
    np.testing.assert_array_equal(log[:, 2], [1, NAN, 3])


@pytest.mark.parametrize(
    ("header", "step_s", "cause"),
    [("oven_c,valve", 2, "'valve_pct' is no column"), ("oven_c,valve_pct", 10, "a row every 10 s")],
)
def test_a_log_that_lacks_a_column_or_is_too_slow_is_refused(read, header, step_s, cause):
    with pytest.raises(InputError, match=cause):
        read(header, [(step_s * t, 50, 1) for t in range(5)])


def test_a_shadow_log_without_feedback_is_refused_with_its_cause(read):
    with pytest.raises(InputError, match="needs a `feedback` point"):
        read("oven_c,valve_pct,decided_valve_pct", [(2 * tick, 50 + tick, "", 30) for tick in range(9)])

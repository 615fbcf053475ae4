"""What a twin is given from the stored decision log."""

from datetime import UTC, datetime

import numpy as np
import pytest

from edge_agent.storage.decisions import DecisionLog, Entry
from edge_agent.storage.twin_rows import TwinRows
from stoker.tasks.task import Signal
from stoker.tasks.thermal_process import ThermalProcess
from stoker.twins.log import LONGEST_BRIDGE

START_S = 1_861_920_000
READINGS = {"outlet_c": 50.0, "set_point_c": 51.0, "inlet_c": 12.0, "flow_l_min": 4.0, "element_c": 90.0}
GAP = [-1] * (LONGEST_BRIDGE + 1)


def entry(tick, dwelling="", **changes):
    """Its command is its tick, so that a row shows where it came from."""
    time = datetime.fromtimestamp(START_S + tick / 10, UTC).isoformat()
    usual = {"version": 1, "readings": READINGS, "commands": {"heater_v": tick}, "written": True}
    return Entry(time, dwelling, source="policy", reason="", **usual | changes)


def ticks(rows):
    """Each dwelling's ticks, with -1 for a row that is all NaN."""
    assert (np.isnan(rows).all(axis=2) == np.isnan(rows[..., -1])).all()
    return np.nan_to_num(rows[..., -1], nan=-1).tolist()


@pytest.fixture
def log(tmp_path):
    return DecisionLog(tmp_path, 32)


def test_missed_ticks_gaps_and_a_clock_set_back_are_never_joined_up(log):
    log.append([entry(tick) for tick in (0.4, 2, 3, 5, 10**6, 7, 8)])
    assert ticks(TwinRows(ThermalProcess, log, [""], 100).read()) == [[-1, -1, 2, 3, -1, 5, *GAP, 10**6, *GAP, 7, 8]]


def test_a_replay_gets_only_the_ticks_in_which_that_release_drove_the_plant(log):
    log.append([entry(tick, version=1 + tick // 256 % 2, written=tick != 300) for tick in range(1024)])
    rows, periods = TwinRows(ThermalProcess, log, [""], 2000).ran(2)
    assert periods == 2 and set(ticks(rows)[0]) == {-1, *range(256, 512), *range(768, 1024)} - {300}


@pytest.mark.parametrize(
    "changes",
    [
        {"override": True, "written": False, "applied": {"heater_v": 60}},
        {"mistimed": True},
        {"frozen": ["outlet_c"]},
        {"readings": READINGS | {"outlet_c": 850.0}},
        {"readings": READINGS | {"flow_l_min": None}},
        {"written": False},
        {"written": False, "held": {"heater_v": None}},
    ],
)
def test_a_tick_that_would_mislead_is_left_out(log, changes):
    log.append([entry(0), entry(1, **changes), entry(2)])
    assert ticks(TwinRows(ThermalProcess, log, [""], 100).read()) == [[0, -1, 2]]


def test_a_failed_optional_sensor_does_not_cost_the_whole_row(log):
    class WithProbe(ThermalProcess):
        signals = (*ThermalProcess.signals, Signal("probe_c", 0, 100, optional=True))

    log.append([entry(0, readings=READINGS | {"probe_c": 20.0}, frozen=["probe_c"])])
    np.testing.assert_equal(TwinRows(WithProbe, log, [""], 100).read(), [[[*READINGS.values(), np.nan, 0]]])


def test_reading_on_across_segments_gives_what_a_restart_gives(tmp_path):
    log = DecisionLog(tmp_path, 0.8)
    running = TwinRows(ThermalProcess, log, ["a", "b"], 300)
    assert running.read().shape == (2, 0, 6)
    for first in range(0, 3000, 250):
        log.append([entry(tick, name) for tick in range(first, first + 250) for name in "ab"])
        rows = running.read()
        assert ticks(rows) == [list(range(max(first - 50, 0), first + 250))] * 2
        np.testing.assert_equal(TwinRows(ThermalProcess, log, ["a", "b"], 300).read(), rows)
    assert not (tmp_path / "decisions-v1/0000000000.jsonl").exists()
    assert 600 <= len(list(log.after(log.start_of_last(600)))) < 1000


def test_a_line_that_is_half_written_is_read_when_it_is_whole(log, tmp_path):
    log.append([entry(0), entry(1)])
    (file,) = (tmp_path / "decisions-v1").iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:-30])
    rows = TwinRows(ThermalProcess, log, [""], 100)
    assert ticks(rows.read()) == [[0]]
    file.write_bytes(whole)
    assert ticks(rows.read()) == [[0, 1]]

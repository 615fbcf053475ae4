import gzip
import json

import numpy as np
import pytest

from stoker.errors import InputError
from stoker.series.draws import read_draws
from stoker.series.weather import read_epw
from stoker.tasks.tank.task import HotWaterTank
from stoker_lab.benchmarks.benchmark import Case
from stoker_lab.benchmarks.evaluation import evaluate_seeds, summarise


def test_the_shipped_policy_as_installed_saves_energy_and_is_warmer_than_the_rule():
    result = summarise(evaluate_seeds(HotWaterTank, "shipped", 20, range(101, 104), Case(disinfect=True)))
    assert result["corrected_saving_pct"] > 8.3 and result["discomfort_pct"] < result["baseline_discomfort_pct"]
    assert result["disinfection_gap_days"] < 8 and result["unsafe_commands"] == 0


def test_evaluate_gives_the_reference_figures_for_the_rbc(run):
    result = json.loads(run("bench", "evaluate", "hot-water-tank", "--policy", "rbc", "--agents", 4, "--json").stdout)
    assert (round(result["primary_kwh"], 2), round(result["discomfort_pct"], 3), result["saving_pct"]) == (
        4850.03,
        9.092,
        0,
    )


def epw(hours=8760, missing=()):
    times = np.datetime64("2001-01-01T00") + np.arange(hours)
    rows = [
        f"2001,{t.month},{t.day},{t.hour + 1},0,?,{99.9 if i in missing else t.hour},0,0,0,0,0,0,100"
        for i, t in enumerate(times.tolist())
    ]
    return "\n".join(["LOCATION,Liège,,BEL", "DATA PERIODS,1", *rows]) + "\n"


def test_reads_weather_as_it_is_saved(tmp_path):
    (tmp_path / "a.epw.gz").write_bytes(gzip.compress(epw(missing={5}).replace("\n", "\r\n").encode("latin-1")))
    weather = read_epw(tmp_path / "a.epw.gz")
    assert weather.outdoor_c[:8].tolist() == list(range(8)) and weather.outdoor_at(np.array([90])) == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (epw(4000), "missing for 4760 hours from day 167"),
        ("time,c\n1,2", "not an EPW"),
        (epw().replace(",?,3,", ",?,x,", 1), "line 6"),
    ],
    ids=["short", "other", "word"],
)
def test_refuses_weather_that_is_not_a_year(tmp_path, text, message):
    (tmp_path / "a.epw").write_text(text)
    with pytest.raises(InputError, match=message):
        read_epw(tmp_path / "a.epw")


@pytest.mark.parametrize("line", ["{0},{1}", "{0};{2}", "{0}\t{1}", '"{0}","{1}"'])
def test_reads_draws_with_any_usual_separator(tmp_path, line):
    rows = [line.format(900 * i, 2.5 * (i == 30), "2,5" if i == 30 else "0") for i in range(96)]
    (tmp_path / "draws.txt").write_text("\ufeff# seconds, litres a minute\r\n" + "\r\n".join(rows))
    (day,) = read_draws(tmp_path / "draws.txt")
    assert np.flatnonzero(day).tolist() == list(range(450, 465)) and day.sum() == pytest.approx(37.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [("1\n" * 1001, "step is unknown"), ("1\n" * 50 + "-1\n", "line 51"), ("0\n" * 8760, "no water")],
    ids=range(3),
)
def test_refuses_draws_that_it_cannot_place(tmp_path, text, message):
    (tmp_path / "draws.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_draws(tmp_path / "draws.txt")


def test_reads_the_public_files(data):
    assert read_draws(next(data.glob("dhw/dhwcalc/*.gz"))).sum() / 60 / 365 == pytest.approx(160, rel=0.01)
    assert [len(read_draws(file)) for file in data.glob("dhw/strobe/*.gz")] == [365, 365]
    assert read_draws(data / "dhw/eu_tapping_cycles.csv")[0].sum() == pytest.approx(2.1 * 28.67, rel=0.01)
    assert [8 < read_epw(file).outdoor_c.mean() < 15 for file in data.glob("weather/*.gz")] == [True] * 3

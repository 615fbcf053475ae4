from inspect import signature
from pkgutil import resolve_name

import pytest

from stoker.forecasts import FORECASTS
from stoker.tasks import TASKS
from stoker_lab.benchmarks.evaluation import benchmark_for
from stoker_lab.reports.page import Report

EVOLVED = {name: model for name, model in (TASKS | FORECASTS).items() if name != "hot-water-tank-paper"}


@pytest.mark.parametrize("model", EVOLVED.values(), ids=EVOLVED)
def test_a_recipe_is_not_misnamed(model):
    assert list(signature(resolve_name(benchmark_for(model).recipe)).parameters)[1:] == ["name", "share", "update"]


def test_a_users_names_cannot_put_markup_in_a_report(tmp_path):
    name = '"><script>'
    report = Report(name, name)
    report.heading(name)
    report.tiles({name: name})
    report.table([name], [[name], [12345.6]])
    with report.plot(name, name):
        pass
    page = report.save(tmp_path).read_text()
    assert "<script" not in page and page.count("&#34;&gt;&lt;script&gt;") == 11 and "12,346" in page

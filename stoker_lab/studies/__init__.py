"""The sweeps behind the results pages. Each module's `study` lists its rows."""

import json
import re
from importlib import import_module
from typing import Any

from stoker.errors import InputError
from stoker_lab.reports.page import Report
from stoker_lab.reports.progress import progress
from stoker_lab.studies.sweep import Job, Options, Results, Study, cell, run_jobs


def run_study(name: str, options: Options) -> dict[str, Any]:
    study: Study = import_module(f"stoker_lab.studies.{name.replace('-', '_')}").study(options)
    seeds = range(study.seeds.start, study.seeds.start + options.seeds) if options.seeds else study.seeds
    try:
        rows = [row for row in study.rows if re.search(options.only, row.name)]
    except re.error as error:
        raise InputError(f"--only: {error}") from error
    if not rows:
        raise InputError(f"--only matches none of: {'; '.join(row.name for row in study.rows)}")
    (folder := options.out / "runs").mkdir(parents=True, exist_ok=True)
    jobs = [Job(row, each, folder) for row in rows for each in ([seeds] if row.together else seeds)]
    with progress(name, len(jobs)) as update:
        for done, job in enumerate(run_jobs(jobs, options), 1):
            update(done, job.row.name)
    results: Results = {}
    for job in jobs:
        results.setdefault(job.row.name, []).extend(json.loads(job.file.read_text()))

    header = ["", *(column.replace("_pct", " %").replace("_", " ") for column in study.columns)]
    table = [[row, *(cell(runs, column, study.digits) for column in study.columns)] for row, runs in results.items()]
    about = f"{study.about} Means over seeds {seeds[0]} to {seeds[-1]}, ± a 95 % interval; counts are sums."
    report = Report(study.title, about)
    report.table(header, table)
    if study.illustrate:
        study.illustrate(report, results)
    markdown = "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *table])
    return {"rows": results, "markdown": markdown, "report": str(report.save(options.out))}

"""A study is rows of runs, each over several seeds. This runs them on local processes or on Ray, and tabulates them."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from stoker.errors import InputError
from stoker.files import write_atomic
from stoker.policy.folder import policy_for
from stoker.policy.network import weights_hash
from stoker.tasks.task import Task
from stoker_lab.reports.page import Report

Results = dict[str, list[dict[str, Any]]]  # for each row, each seed's figures


@dataclass(frozen=True)
class Options:
    seeds: int | None
    rounds: int | None
    only: str
    draws: tuple[Path, ...]
    workers: int | None
    ray: str | None
    out: Path
    data: Path | None = None
    start: Path | None = None


@dataclass(frozen=True)
class Row:
    name: str
    run: Callable[..., Any]  # of the arguments and a seed; with `together`, of all the seeds, giving a list
    arguments: tuple[Any, ...]
    together: bool = False


@dataclass(frozen=True)
class Study:
    title: str
    rows: Sequence[Row]
    seeds: range
    columns: Sequence[str]
    digits: int = 1
    illustrate: Callable[[Report, Results], None] | None = None
    about: str = "Simulated."


@dataclass(frozen=True)
class Job:
    row: Row
    seeds: int | range
    folder: Path

    @property
    def file(self) -> Path:
        name = repr((self.row.run.__name__, self.row.arguments, self.seeds))
        return self.folder / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"


def policy_version(task: type[Task], folder: Path | None = None) -> str:
    """A row takes this as its `version` argument, so that results kept for an earlier policy are not reused."""
    return weights_hash(policy_for(task.spec(), folder).weights).hex()


def _work(job: Job) -> list[dict[str, Any]]:
    result = job.row.run(*job.row.arguments, job.seeds)
    return result if job.row.together else [result]


def run_jobs(jobs: list[Job], options: Options) -> Iterator[Job]:
    """Yields each job when its result is in its file."""
    yield from (job for job in jobs if job.file.exists())
    waiting = list({job.file: job for job in jobs if not job.file.exists()}.values())
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the workers, which take a core each
    for job, result in (_on_ray if options.ray else _on_processes)(waiting, options) if waiting else ():
        write_atomic(job.file, json.dumps(result).encode(), 0o644, sync=False)
        yield job


def _on_processes(jobs: list[Job], options: Options) -> Iterator[tuple[Job, Any]]:
    pool = ProcessPoolExecutor(min(options.workers or os.cpu_count() or 1, len(jobs)), get_context("spawn"))
    try:
        futures = {pool.submit(_work, job): job for job in jobs}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    finally:
        pool.shutdown(cancel_futures=True)


def _on_ray(jobs: list[Job], options: Options) -> Iterator[tuple[Job, Any]]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    local: dict[str, Any] = {}
    if options.ray == "local":  # on loopback, and without looking for cloud hardware
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        local = {"num_cpus": options.workers, "num_gpus": 0, "include_dashboard": False, "object_store_memory": 10**8}
    try:
        import ray
    except ImportError as error:
        raise InputError("--ray needs the ray extra: pip install '.[ray]'") from error
    try:
        ray.init(options.ray, logging_level=logging.ERROR, log_to_driver=False, **local)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"--ray: cannot use {options.ray}: {error}") from error
    try:
        remote = ray.remote(_work)
        running = {remote.remote(job): job for job in jobs}
        while running:
            (done,), _ = ray.wait(list(running))
            yield running.pop(done), ray.get(done)
    finally:
        ray.shutdown()


def cell(runs: list[dict[str, Any]], column: str, digits: int) -> str:
    """A mean over seeds, with its 95 % confidence interval."""
    values = [run[column] for run in runs if run.get(column) is not None]
    if not values or isinstance(values[0], str):
        return values[0] if values else "–"
    if isinstance(values[0], int):  # counts add up
        return str(sum(values))
    mean, count = f"{np.mean(values):.{digits}f}", len(values)
    if count == 1:
        return mean
    return f"{mean} ± {stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / count**0.5:.{digits}f}"

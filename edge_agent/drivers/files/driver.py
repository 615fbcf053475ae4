"""Reads and writes files that hold one value each."""

import os
import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar, cast

import msgspec

from edge_agent.drivers.driver import Driver, DriverError, Rejected
from edge_agent.drivers.files.settings import File, Folder
from edge_agent.drivers.settings import Point, Sample
from edge_agent.drivers.waiting import Threads

MAX_BYTES, MOST_LISTED = 4096, 200
POWER_ON_MILLI_C = 85_000  # what a DS18B20 shows before it has measured
_ONE_WIRE = re.compile(r"(.*/)?[0-9a-f]{2}-[0-9a-f]+/(temperature|w1_slave)")

T = TypeVar("T")


class Files(Driver[Folder]):
    def __init__(self, devices: Mapping[str, Folder], period_s: float, speed: float = 1.0) -> None:
        super().__init__(devices, period_s, speed)
        self._threads = Threads()

    def read(self, points: list[Point]) -> dict[Point, Sample]:
        return self.read_each(cast(list[File], points), self._sample)

    def write(self, point: Point, value: float) -> None:
        assert isinstance(point, File)
        raw = point.raw_for(value)
        self.ask(point.device, partial(self._use, point, partial(_write, point.word_for(raw) or f"{raw:.12g}")))

    def offers(self, name: str, wait_s: float) -> dict[str, str]:
        """The 1-Wire thermometers, or else the files of the folder and of those directly in it."""
        folder = self.devices[name].folder
        if not folder.is_dir():
            raise DriverError(f"there is no folder {folder}")
        files = sorted(folder.glob("??-*/temperature")) or [*folder.glob("*"), *folder.glob("*/*")]
        paths = [str(file.relative_to(folder)) for file in islice(filter(Path.is_file, files), MOST_LISTED)]
        samples = self.read([File(device=name, path=path) for path in sorted(paths)])
        return {
            f"path = {msgspec.json.encode(point.location[1]).decode()}": f"{sample.value:g}"
            for point, sample in samples.items()
            if not sample.fault
        }

    def _sample(self, point: File) -> Sample:
        text, changed_s = self._use(point, _read)
        if _garbled(text) and self.has_time(self.timeouts_s[point.device]):
            text, changed_s = self._use(point, _read)
        if fault := _garbled(text):  # this says nothing about the folder's other files
            raise Rejected(fault)
        if "crc=" in text:  # w1_slave
            text = text.rpartition("t=")[2]
        try:
            raw = point.number_in(text)
        except ValueError as error:
            return Sample(fault=str(error))
        if raw == POWER_ON_MILLI_C and _ONE_WIRE.fullmatch(point.path):
            return Sample(fault="the thermometer shows 85 °C, as it does when its power fails", raw=raw)
        return point.sample_of(raw, age_s=max(time.time() - changed_s, 0) * self.speed)

    def _use(self, point: File, use: Callable[[Path], T]) -> T:
        file = self.devices[point.device].folder / point.path
        try:
            return self._threads.call(file, partial(use, file), self.timeouts_s[point.device])
        except OSError as error:
            raise Rejected(f"{file}: {error.strerror}") from error


def _garbled(text: str) -> str:
    if not text.strip():  # it is being written, or the thermometer did not answer
        return "the file is empty"
    return "the thermometer's checksum is wrong" if "crc=" in text and "YES" not in text else ""


def _read(file: Path) -> tuple[str, float]:
    with file.open("rb") as opened:
        return opened.read(MAX_BYTES).decode("utf-8-sig", "replace"), os.fstat(opened.fileno()).st_mtime


def _write(text: str, file: Path) -> None:
    """A file that is not there is never made, since nothing would read it."""
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_TRUNC), "w") as opened:
        opened.write(f"{text}\n")

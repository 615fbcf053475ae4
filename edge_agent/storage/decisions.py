"""The local log of readings and decisions: JSON lines in a bounded ring of files. It never leaves the site."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

SEGMENTS = 8


class Entry(msgspec.Struct, omit_defaults=True):
    time: str  # ISO 8601, in the site's zone
    dwelling: str
    readings: dict[str, float | None]
    commands: dict[str, int | float]  # as decided
    source: str
    reason: str
    written: bool  # false in shadow mode, under an override, and when the device did not take it
    version: int  # of the policy; 0 for one from the disk
    feeds: dict[str, list[float | None]] = {}
    # What the actuators had before the decision, if someone else had driven them. None among the values is unknown.
    held: dict[str, int | float | None] | None = None
    # What they had after it, if the site is active and that differs from `commands`.
    applied: dict[str, int | float | None] | None = None

    @property
    def in_force(self) -> Mapping[str, int | float | None]:
        """The commands that acted on the plant from this tick on, whoever gave them."""
        if self.applied:
            return self.applied
        return self.commands if self.written else self.held or dict.fromkeys(self.commands)


class DecisionLog:
    def __init__(self, state_dir: Path, megabytes: float) -> None:
        self._folder = state_dir / "decisions-v1"
        self._segment_bytes = int(megabytes * 1e6 / SEGMENTS)

    def append(self, entries: list[Entry]) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        lines = [msgspec.json.encode(entry) + b"\n" for entry in entries]
        segments = self._segments() or [self._folder / f"{0:010d}.jsonl"]
        while lines:
            with segments[-1].open("a+b") as file:
                size = file.tell()
                if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # a power cut tore the last line
                    size += file.write(b"\n")
                taken = 0
                while taken < len(lines) and (not size or size + len(lines[taken]) <= self._segment_bytes):
                    size += file.write(lines[taken])
                    taken += 1
            if lines := lines[taken:]:
                segments.append(self._folder / f"{int(segments[-1].stem) + 1:010d}.jsonl")
                while len(segments) > SEGMENTS:
                    segments.pop(0).unlink()

    def __iter__(self) -> Iterator[Entry]:
        """Oldest first, without lines that a power cut tore."""
        decoder = msgspec.json.Decoder(Entry)
        for segment in self._segments():
            try:
                lines = segment.read_bytes().splitlines()
            except FileNotFoundError:  # the running agent has just dropped it
                continue
            for line in lines:
                try:
                    yield decoder.decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    continue

    def _segments(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]" * 10 + ".jsonl"))

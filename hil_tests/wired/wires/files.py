"""A plant as a folder for each unit, with a file for each value."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from hil_tests.wired.wires.wire import Wire
from stoker.files import write_atomic


class Served(Wire):
    async def start(self) -> None:
        self._folders = [Path(unquote(self.url.path), str(number + 1)) for number in range(len(self.rig.units))]
        self._shown: dict[Path, str] = {}
        self._steps = -1
        for folder in self._folders:
            folder.mkdir(parents=True, exist_ok=True)

    async def stop(self) -> None:
        """The files stay, and grow old."""

    async def show(self) -> None:
        for index, folder in enumerate(self._folders):
            for name in self.rig.settable:
                with suppress(OSError, ValueError):  # it is not there yet, or is being written
                    if (text := (folder / name).read_text()) != self._shown.get(folder / name, text):
                        self.take(index, name, float(text))
                        self._shown[folder / name] = text
        stepped, self._steps = self.rig.steps != self._steps, self.rig.steps
        for folder, unit in zip(self._folders, self.rig.units, strict=True):
            for name, value in self.rig.shown(unit).items():
                file, text = folder / name, f"{value:.12g}\n"
                if text != self._shown.get(file) or (stepped and name not in self.rig.settable):
                    write_atomic(file, text.encode(), 0o666, sync=False)
                    self._shown[file] = text

"""Builds a report: one HTML file with its figures inside."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, GREY = "#1a5fb4", "#d96a00", "#2b8a3e", "#7a8491"
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "font.size": 9,
    "text.parse_math": False,  # a dollar sign in a user's name must not start a formula
}
_TEMPLATES = Environment(loader=PackageLoader("stoker_lab.reports"), autoescape=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    return str(value)


class Report:
    def __init__(self, title: str, about: str) -> None:
        self._title = title
        self._parts: list[dict[str, object]] = [{"text": about}]

    def heading(self, text: str) -> None:
        self._parts.append({"heading": text})

    def text(self, text: str) -> None:
        self._parts.append({"text": text})

    def tiles(self, tiles: dict[str, str]) -> None:
        self._parts.append({"tiles": tiles})

    def table(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        self._parts.append({"header": header, "rows": [list(map(_cell, row)) for row in rows]})

    @contextmanager
    def plot(
        self, title: str, columns: int = 1, rows: int = 1, height: float = 2.8, even: bool = False
    ) -> Iterator[Any]:
        """Yields matplotlib axes to draw on. `even` spaces them without measuring their labels, which is slow."""
        with rc_context(STYLE):
            figure = Figure((10, height * rows), layout=None if even else "constrained")
            if even:
                figure.subplots_adjust(0.06, 0.1 / rows, 0.99, 1 - 0.2 / rows, 0.13, 0.3)
            yield figure.subplots(rows, columns)
            figure.savefig(image := io.BytesIO(), format="png", dpi=110)
        self._parts.append({"heading": title, "png": base64.b64encode(image.getvalue()).decode()})

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        page = _TEMPLATES.get_template("report.html").render(title=self._title, parts=self._parts)
        (folder / "report.html").write_text(page, "utf-8")
        return folder / "report.html"

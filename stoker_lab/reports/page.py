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
PAGE_INCHES, PHONE_INCHES = 10.0, 4.0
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


def _png(figure: Figure) -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=110)
    return base64.b64encode(image.getvalue()).decode()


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
        self, title: str, about: str, panels: int = 1, columns: int = 1, height: float = 2.8, even: bool = False
    ) -> Iterator[list[Any]]:
        """Yields matplotlib axes to draw on. Each is a picture of its own, so that a phone can show one below another.

        `about` says how to read them. `even` gives them fixed margins without measuring their labels, which is slow.
        """
        with rc_context(STYLE):
            size = PAGE_INCHES / columns, height
            figures = [Figure(size, layout=None if even else "constrained") for _ in range(panels)]
            margins = {"left": 0.55 / size[0], "right": 0.98, "bottom": 0.3 / height, "top": 1 - 0.3 / height}
            yield [figure.subplots(gridspec_kw=margins if even else None) for figure in figures]
            pictures = [{"usual": _png(figure)} for figure in figures]
            for figure, picture in zip(figures, pictures, strict=True) if columns == 1 else ():
                figure.set_figwidth(PHONE_INCHES)
                picture["narrow"] = _png(figure)
        self._parts.append({"heading": title, "text": about, "panels": pictures, "columns": columns})

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        page = _TEMPLATES.get_template("report.html").render(title=self._title, parts=self._parts)
        (folder / "report.html").write_text(page, "utf-8")
        return folder / "report.html"

"""Builds a report: one HTML file with its figures inside."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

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
    "text.parse_math": False,  # users' names are text, dollar signs and all
}
_CSS = """body{font:15px/1.5 system-ui,sans-serif;color:#1d2530;max-width:1000px;margin:2rem auto;padding:0 1rem}
h2{margin-top:2rem;font-size:1.15rem}img{max-width:100%}table{border-collapse:collapse}
td,th{padding:.25rem .9rem .25rem 0;border-bottom:1px solid #e1e5ea;text-align:right}
td:first-child,th:first-child,.text{text-align:left}.tiles{display:flex;flex-wrap:wrap;gap:.8rem}
.tiles div{flex:1;min-width:8rem;border:1px solid #dde1e6;border-radius:6px;padding:.7rem}
.tiles b{display:block;font-size:1.5rem}"""


class Report:
    def __init__(self, title: str, about: str) -> None:
        self._title = escape(title)
        self._parts = [f"<h1>{self._title}</h1>"]
        self.text(about)

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def tiles(self, tiles: dict[str, str]) -> None:
        cells = "".join(f"<div><b>{escape(value)}</b>{escape(label)}</div>" for label, value in tiles.items())
        self._parts.append(f'<div class="tiles">{cells}</div>')

    def table(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        def cell(value: object) -> str:
            text = f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else value
            return f"<td>{escape(f'{text:,.0f}' if isinstance(text, float) else str(text))}"

        head = "".join(f"<th>{escape(name)}" for name in header)
        self._parts.append(f"<table><tr>{head}{''.join('<tr>' + ''.join(map(cell, row)) for row in rows)}</table>")

    def figures(self, values: dict[str, Any]) -> None:
        """A result's plain values, as a table."""
        self.table(("Figure", "Value"), [item for item in values.items() if not isinstance(item[1], dict | list)])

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
        self.heading(title)
        self._parts.append(
            f'<img alt="{escape(title)}" src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">'
        )

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        head = f'<meta charset="utf-8"><title>{self._title}</title><link rel="icon" href="data:,"><style>{_CSS}</style>'
        (folder / "report.html").write_text(
            f'<!doctype html><html lang="en">{head}\n' + "\n".join(self._parts), "utf-8"
        )
        return folder / "report.html"

"""Pieces of HTML. All text passes through `text` or `label`, so that none of a user's is read as markup."""

import html
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gbcli.model.text import json_text

BLUE, GREY = "#2a6fb0", "#8a929b"
_LONGEST_LABEL = 30
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "gbcli",  # equal input gives an equal page
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e8eaed",
    "legend.frameon": False,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def _visible(value: str) -> str:
    return value if value.isprintable() else json_text(value)


def text(value: str) -> str:
    return html.escape(_visible(value))


def label(value: str) -> str:
    """Text for a chart, which has room for only so much. Names tend to differ at their ends, so the middle goes."""
    shown, half = _visible(value), _LONGEST_LABEL // 2
    return shown if len(shown) <= _LONGEST_LABEL else f"{shown[:half]}\u2026{shown[1 - half :]}"


@contextmanager
def chart_style() -> Iterator[None]:
    """Whatever the user's matplotlibrc says. Matplotlib only measures text here, so a glyph it lacks does no harm.

    Numbers that overflow are left out of the charts without a warning.
    """
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_axes(xlabel: str, ylabel: str = "", height: float = 3.6) -> Axes:
    return Figure((5.2, height), layout="constrained").add_subplot(xlabel=xlabel, ylabel=ylabel)


def row_axes(xlabel: str, names: Sequence[str]) -> Axes:
    """Axes with a row for each name, from the top."""
    axes = new_axes(xlabel, height=max(2, 0.8 + 0.27 * len(names)))
    axes.set_yticks(range(len(names)), list(map(label, names)))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(False, axis="y")
    axes.tick_params(axis="y", length=0)
    return axes


def chart(title: str, caption: str, axes: Axes) -> str:
    figure, drawing = axes.get_figure(root=True), io.StringIO()
    assert figure is not None
    figure.savefig(drawing, format="svg", dpi=150, metadata=_NO_METADATA)
    return panel(title, caption, "<svg" + drawing.getvalue().partition("<svg")[2])


def panel(title: str, caption: str, content: str) -> str:
    return f"<figure><figcaption><h3>{text(title)}</h3><p>{text(caption)}</p></figcaption>\n{content}</figure>\n"


def facts(title: str, caption: str, rows: Iterable[tuple[str, str]]) -> str:
    cells = "".join(f"<tr><th>{text(name)}</th><td>{text(value)}</td></tr>\n" for name, value in rows)
    return panel(title, caption, f'<table class="facts">\n{cells}</table>')


def section(title: str, panels: Iterable[str]) -> str:
    """Nothing, if there are no panels."""
    content = "".join(panels)
    return content and f'<section><h2>{text(title)}</h2>\n<div class="panels">\n{content}</div></section>\n'

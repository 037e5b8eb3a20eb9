"""One look for every figure."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from io import BytesIO
from textwrap import fill
from typing import Any

import numpy as np
from cycler import cycler
from matplotlib import dates, font_manager, ticker
from matplotlib import style as mpl_style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from bayeslogit.blocks import one_blas_thread
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.wording import plain
from bayeslogit.plots.settings import own_settings

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
COLOURS = BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#222222"
)  # fmt: skip
GREY = "#777777"
MARKERS, LINES = "osD^vPX*", ("-", "--", "-.", ":")
SMALL = (3.7, 2.9)
OTHER_SCRIPTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans Devanagari", "Noto Sans Thai", "Arial Unicode MS", "PingFang SC",
    "Hiragino Sans", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI",
)  # fmt: skip
RC: Any = {
    "axes.edgecolor": GREY,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "figure.dpi": 100,
    "figure.facecolor": "white",
    "font.size": 9.5,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "savefig.dpi": 150,
    "svg.fonttype": "none",
    "svg.hashsalt": "bayeslogit",
    "text.parse_math": True,
    "text.usetex": False,
}


@contextmanager
def _our_style(over_defaults: bool = True) -> Iterator[None]:
    """Our settings, over matplotlib's defaults or else over the user's."""
    with own_settings():
        mpl_style.use(["default", RC] if over_defaults else RC)
        yield


class Plot(Figure):
    """A figure that a notebook shows, and that pyplot doesn't keep alive."""

    def _repr_png_(self) -> bytes:
        with _our_style():
            self.savefig(picture := BytesIO(), format="png", dpi=110)
        return picture.getvalue()


def as_svg(figure: Figure) -> bytes:
    """Text stays text, so a browser's fonts cover any script."""
    with _our_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        if layout := figure.get_layout_engine():  # left to savefig, this would take a whole drawing of its own
            layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(svg := BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


@cache
def _fonts() -> list[str]:
    """Ours, and then those of this machine that have the scripts that it lacks."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in OTHER_SCRIPTS if name in installed)]


def as_png(figure: Figure) -> bytes:
    with _our_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for text in figure.findobj(Text):
            text.set_fontfamily(_fonts())
        figure.savefig(png := BytesIO(), format="png", dpi=200)
    return png.getvalue()


def styled[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    @wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> Figure:
        # On the user's own Axes, text must keep the colours that suit its background.
        own_figure = not any(isinstance(given, Axes) for given in (*args, *kwargs.values()))
        with _our_style(over_defaults=own_figure), one_blas_thread:
            figure = draw(*args, **kwargs)
            if own_figure:
                for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
                    axis.get_major_ticks(1)  # later ticks copy the first, which would be made in the style of its time
        return figure if isinstance(figure, Figure) else figure.get_figure(root=True)

    return in_style


def canvas(ax: Axes | None, size: tuple[float, float] = SMALL) -> tuple[Any, Axes]:
    ax = ax or Plot(size, layout="constrained").add_subplot()
    return ax.figure, ax


def literal(text: object, width: int = 44, lines: int = 2) -> str:
    """Users' text, wrapped, with no dollar sign left to start a formula."""
    printable = "".join(character if character.isprintable() else " " for character in str(text))
    if len(printable) > width * lines:
        half = width * lines // 2 - 2
        printable = f"{printable[:half]}…{printable[-half:]}"
    return fill(printable, width).replace("$", r"\$")


def look(i: int) -> dict[str, Any]:
    """A colour and a line style, so that nothing depends on colour alone."""
    return {"color": COLOURS[i % len(COLOURS)], "linestyle": LINES[(i + i // len(COLOURS)) % len(LINES)]}


def legend(ax: Axes, entries: Sequence[tuple[Any, object]], least: int = 2, **options: Any) -> None:
    """Handles are named outright, as matplotlib would hide a label that starts with an underscore."""
    if least <= len(entries) <= 12:
        ax.legend([handle for handle, _ in entries], [literal(label, 34, 1) for _, label in entries], **options)


def legend_above(ax: Axes, entries: Sequence[tuple[Any, object]]) -> None:
    """For panels with no empty corner. A title moves up out of its way."""
    columns = 3 if max(len(str(label)) for _, label in entries) <= 10 else 2
    legend(
        ax,
        entries,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        borderaxespad=0.1,
        columnspacing=0.8,
        handletextpad=0.3,
        handlelength=1.5,
    )
    if ax.get_legend():
        ax.set_title(ax.get_title("left"), pad=8 + 13 * -(-len(entries) // columns))


def ratio_axis(axis: Any, low: float, high: float) -> None:
    """Plain, round ticks on a logarithmic axis from low to high."""
    decades = np.log10(high / low)
    if decades < 0.6:
        axis.set_major_locator(ticker.MaxNLocator(5))
    else:
        subs = (1, 2, 5) if decades < 2.4 else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=subs, numticks=12 if decades < 2.4 else 7))
    axis.set_major_formatter(ticker.FuncFormatter(lambda x, _: f"{x:.8g}" if 1e-4 <= x < 1e5 else f"{x:.0e}"))
    axis.set_minor_locator(ticker.NullLocator())


def percent_axis(axis: Any) -> None:
    axis.set_major_formatter(ticker.FuncFormatter(lambda x, _: f"{100 * x:.6g}%"))


def predictor_axis(axis: Axis, naming: Naming, name: str, width: int = 44) -> None:
    """With the predictor's label and unit. Dates are days since 1970, which is also how matplotlib holds them."""
    axis.set_label_text(literal(naming.axis(name), width))
    if naming.spec.predictors[name].is_date:
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=6))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def category_axis(ax: Axes, labels: Sequence[object]) -> None:
    crowded = sum(len(plain(label)) + 2 for label in labels) > 40
    step = -(-len(labels) // 20)
    texts = [literal(plain(label), 18, 1) for label in labels]
    ax.set_xticks(
        range(0, len(labels), step), texts[::step], rotation=45 * crowded, ha="right" if crowded else "center"
    )
    ax.set_xlim(-0.5, len(labels) - 0.5)


def intervals(ax: Axes, x: Any, table: Any, i: int = 0, **options: Any) -> Any:
    """Points with upright intervals, from three columns: the value and its limits."""
    value, lower, upper = np.asarray(table, float).T
    style: dict[str, Any] = {
        "color": COLOURS[i % len(COLOURS)],
        "marker": MARKERS[i % len(MARKERS)],
        "markersize": 4.5,
    } | options
    ax.vlines(x, lower, upper, color=style["color"], linewidth=1.2)
    return ax.plot(x, value, linestyle=style.pop("linestyle", "none"), **style)[0]


def band(ax: Axes, x: Any, table: Any, i: int = 0) -> Any:
    """A line with a shaded interval, from the same three columns."""
    value, lower, upper = np.asarray(table, float).T
    ax.fill_between(x, lower, upper, color=look(i)["color"], alpha=0.18, linewidth=0)
    return ax.plot(x, value, **look(i))[0]

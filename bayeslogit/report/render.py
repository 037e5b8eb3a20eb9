"""Templates and pictures."""

import base64
import warnings
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Picture(NamedTuple):
    source: str
    alt: str
    width: int  # in CSS pixels
    height: int


def picture(figure: "Figure", alt: str) -> Picture:
    """An SVG in a data address. Its text stays text, so the browser's fonts cover any script."""
    import matplotlib as mpl

    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayeslogit"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg := BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    width, height = (round(96 * inches) for inches in figure.get_size_inches())
    return Picture(f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}", alt, width, height)


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("bayeslogit.report")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(context)

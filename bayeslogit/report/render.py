"""Templates and pictures."""

import base64
import re
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
from markupsafe import Markup, escape

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Picture(NamedTuple):
    source: str
    alt: str
    width: int  # in CSS pixels
    height: int


def picture(figure: "Figure", alt: str) -> Picture:
    from bayeslogit.plots.style import as_svg

    width, height = (round(96 * inches) for inches in figure.get_size_inches())
    return Picture(f"data:image/svg+xml;base64,{base64.b64encode(as_svg(figure)).decode()}", alt, width, height)


def _figure_in_bold(sentence: str) -> Markup:
    """So that a reader can skim the findings."""
    return Markup(
        re.sub(r"−?[\d.,]+(e[+−]\d+)? (times|percentage points)", r"<strong>\g<0></strong>", escape(sentence), count=1)
    )


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("bayeslogit.report")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["figure_in_bold"] = _figure_in_bold
    return templates


def render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(context)

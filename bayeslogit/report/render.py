"""Templates and pictures."""

import base64
import hashlib
import re
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
from markupsafe import Markup, escape

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Picture(NamedTuple):
    figure: "Figure"
    alt: str
    width: int  # in CSS pixels
    height: int


class Page(NamedTuple):
    """A report's content. HTML and Word are both made from it."""

    template: str
    context: dict[str, Any]


def picture(figure: "Figure", alt: str) -> Picture:
    width, height = (round(96 * inches) for inches in figure.get_size_inches())
    return Picture(figure, alt, width, height)


def _source(for_word: bool, one: Picture) -> str:
    from bayeslogit.plots.style import as_png, as_svg

    kind, content = ("png", as_png(one.figure)) if for_word else ("svg+xml", as_svg(one.figure))
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _figure_in_bold(sentence: str) -> Markup:
    """So that a reader can skim the findings."""
    figure = r"−?[\d.,]+(e[+−]\d+)? (times|percentage points|more|fewer)\b"
    return Markup(re.sub(figure, r"<strong>\g<0></strong>", escape(sentence), count=1))


@cache
def _templates(for_word: bool) -> jinja2.Environment:
    loader = jinja2.PackageLoader("bayeslogit.report")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"figure_in_bold": _figure_in_bold, "source": partial(_source, for_word)}
    # The page allows this one script, by its hash, and no other.
    script = "\n".join(loader.get_source(templates, name)[0] for name in ("calculator.js", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates.globals |= {"script": Markup(script), "script_hash": digest}
    return templates


def render(template: str, for_word: bool = False, **context: Any) -> str:
    return _templates(for_word).get_template(template).render(context)

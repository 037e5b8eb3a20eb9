"""A report as a Word file. It's read off the page itself, so the two never differ in content."""

import base64
import re
from collections.abc import Iterator
from io import BytesIO

import numpy as np
from docx import Document
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Cm, Inches, Pt, RGBColor
from docx.table import _Cell
from docx.text.paragraph import Paragraph
from lxml import html
from lxml.html import HtmlElement

MARGIN, WIDTH, HEIGHT = Cm(2), 6.9, 8.5  # the last two in inches, for a picture
NOTE, TABLE = Pt(9), Pt(8)
CHARACTER, PADDING = 0.066, 0.19  # inches, in a table
GREY, INK, RED = RGBColor(0x4D, 0x58, 0x66), RGBColor(0x1C, 0x24, 0x30), RGBColor(0xA3, 0x2D, 0x00)
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
RIGHT_TO_LEFT = re.compile("([\u0590-\u08ff]+(?:[ \u200c\u200d]+[\u0590-\u08ff]+)*)")


def _classes(element: HtmlElement) -> set[str]:
    return set(element.get("class", "").split())


def _pieces(element: HtmlElement, tags: frozenset[str] = frozenset()) -> Iterator[tuple[str, frozenset[str]]]:
    """Its text, each piece with the tags that enclose it."""
    tags |= {"strong" if "badge" in _classes(element) else element.tag}
    yield element.text or "", tags
    for child in element:
        yield from () if "more" in _classes(child) else _pieces(child, tags)
        yield child.tail or "", tags


def _write(paragraph: Paragraph, element: HtmlElement, size: Pt | None = None, colour: RGBColor | None = None) -> None:
    for text, tags in _pieces(element):
        text = text if "pre" in tags else re.sub(r"[ \t\r\n]+", " ", text if paragraph.runs else text.lstrip())
        for at, part in enumerate(RIGHT_TO_LEFT.split(text)):
            if part:
                run = paragraph.add_run(part)
                run.bold, run.font.size, run.font.color.rgb = "strong" in tags or None, size, colour
                run.font.name, run.font.rtl = "Consolas" if tags & {"code", "pre"} else None, bool(at % 2) or None


def _rule(cell: _Cell, *sides: str) -> None:
    borders = OxmlElement("w:tcBorders")
    for side in sides:
        borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}))
    cell._tc.get_or_add_tcPr().append(borders)


def _widths(columns: list[list[str]]) -> list[Inches]:
    """Each column has room for its longest word, and they share what is left by how much more they could use."""
    least = np.array([max(len(word) for cell in column for word in cell.split(" ")) for column in columns]).clip(0, 18)
    more = (np.array([max(map(len, column[1:]), default=0) for column in columns]).clip(0, 45) - least).clip(0)
    least, more = CHARACTER * least + PADDING, CHARACTER * more
    widths = least + more * np.clip((WIDTH - least.sum()) / (more.sum() or 1), 0, 1)
    return [Inches(x) for x in widths * min(WIDTH / widths.sum(), 1)]


class _Writer:
    def __init__(self) -> None:
        self.document = Document()
        page, styles = self.document.sections[0], self.document.styles
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = MARGIN
        styles["Normal"].font.name, styles["Normal"].font.size = "Calibri", Pt(10.5)
        styles["Normal"].paragraph_format.space_after = Pt(6)
        for name in ("Title", "Heading 1", "Heading 2"):
            styles[name].font.color.rgb = INK

    def table(self, element: HtmlElement) -> None:
        """As journals set one: with rules above and below its heads, and at its foot."""
        rows = [list(row) for row in element.iter("tr")]
        table = self.document.add_table(len(rows), len(rows[0]))
        widths, table.autofit = (
            _widths([[x.text_content() for x in column] for column in zip(*rows, strict=True)]),
            False,
        )
        for column, width in zip(table.columns, widths, strict=True):
            column.width = width
        for at, (row, sources) in enumerate(zip(table.rows, rows, strict=True)):
            row._tr.get_or_add_trPr().extend(OxmlElement(f"w:{x}") for x in ["cantSplit", *["tblHeader"] * (not at)])
            for cell, source, width in zip(row.cells, sources, widths, strict=True):
                cell.width, paragraph = width, cell.paragraphs[0]
                _write(paragraph, source, TABLE)
                paragraph.paragraph_format.space_after, paragraph.paragraph_format.keep_with_next = Pt(1), not at
                paragraph.alignment = None if "text" in _classes(source) else WD_ALIGN_PARAGRAPH.RIGHT
                for run in paragraph.runs:
                    run.bold = not at
                if not at or at == len(rows) - 1:
                    _rule(cell, *["top"] * (not at), "bottom")
        self.document.add_paragraph().paragraph_format.space_after = Pt(0)

    def pictures(self, element: HtmlElement) -> None:
        """Small ones go two to a line."""
        run = self.document.add_paragraph().add_run()
        for image in element.iter("img"):
            width, height = (int(image.get(side)) / 96 for side in ("width", "height"))
            scale = min(1, (WIDTH if width > WIDTH * 0.6 else 0.47 * WIDTH) / width, HEIGHT / height)
            content = BytesIO(base64.b64decode(image.get("src").partition(",")[2]))
            run.add_picture(content, Inches(width * scale))._inline.docPr.set("descr", image.get("alt"))

    def add(self, element: HtmlElement) -> None:
        tag, classes = element.tag, _classes(element)
        if tag in ("nav", "script") or classes & {"interactive", "more"} or element.get("id") == "calculator":
            return
        if tag == "table":
            self.table(element)
        elif "pictures" in classes:
            self.pictures(element)
        elif tag in ("h1", "h2", "h3"):
            _write(self.document.add_heading(level=int(tag[1]) - 1), element)
        elif tag in ("p", "pre", "li", "strong"):
            quiet, alarm = bool(classes & {"note", "lead"}), "alarm" in _classes(element.getparent())
            paragraph = self.document.add_paragraph(style="List Bullet" if tag == "li" else None)
            _write(
                paragraph, element, NOTE if quiet or tag == "pre" else None, RED if alarm else GREY if quiet else None
            )
        else:
            for child in element:
                self.add(child)


def as_word(page: str) -> bytes:
    """From a page whose pictures are PNG."""
    root, writer = html.fromstring(NOT_IN_XML.sub(" ", page), parser=html.HTMLParser(huge_tree=True)), _Writer()
    writer.add(root.find(".//main"))
    about = writer.document.core_properties
    about.title, about.author, about.comments = root.findtext(".//title")[:255], "", ""
    writer.document.save(content := BytesIO())
    return content.getvalue()

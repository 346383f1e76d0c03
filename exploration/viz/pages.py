"""What the report and the live page share: the files in page/, and the frame of a page."""

from __future__ import annotations

from html import escape
from pathlib import Path
from string import Template

_PAGE_FOLDER = Path(__file__).with_name("page")


def read_page_file(name: str) -> str:
    """Return the text of a template, style sheet or script."""
    return (_PAGE_FOLDER / name).read_text(encoding="utf-8")


def whole_page(title: str, body: str, may_connect: bool = False) -> bytes:
    """Return a page with its style sheet inside.

    Args:
        title: the page's title and heading, as plain text.
        body: the HTML below the heading.
        may_connect: whether the page's scripts may connect to the server that it came from. It can reach no other.
    """
    page = Template(read_page_file("frame.html")).substitute(
        title=escape(title),
        style=read_page_file("style.css"),
        body=body,
        connect="'self'" if may_connect else "'none'",
    )
    return page.encode(errors="replace")  # A path may hold bytes that are not text.

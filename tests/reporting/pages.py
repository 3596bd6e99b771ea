"""Reading the pages that `report` writes."""

import re
from html import unescape
from pathlib import Path

import geosample as gs


def written(results):
    gs.report(results, "report.html", overwrite=True)
    return Path("report.html").read_text(encoding="utf-8")


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def first_screen(page):
    return re.search("<header>(.*)</header>", page, re.DOTALL)[1]


def headings(page):
    return list(map(unescape, re.findall(r'<h2 id="section-\d+">(.*)</h2>', page)))

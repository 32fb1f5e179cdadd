"""Every relative link leads to a file, and to a heading if it names one."""

import re
from collections import Counter

import pytest
from docs.pages import PAGES, ROOT, SPAN, Page


def links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", SPAN.sub("", page.prose))
    return [link for link in found if not re.match(r"[a-z]+:", link)]


def anchors(page):
    """As GitHub makes them, with a number after a repeat."""
    headings = re.findall(r"^#+ (.*)", page.prose, re.MULTILINE)
    counts = Counter(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{anchor}-{n}" if n else anchor for anchor, count in counts.items() for n in range(count)}


def target(page, link):
    path = link.partition("#")[0]
    return (page.path.parent / path).resolve() if path else page.path


def resolves(page, link):
    path, anchor = target(page, link), link.partition("#")[2]
    return path.exists() and (not anchor or anchor in anchors(Page(path)))


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_readme_leads_to_every_page():
    readme = Page(ROOT / "README.md")
    linked = {target(readme, link) for link in links(readme)} | {readme.path}
    assert [str(page) for page in PAGES if page.path not in linked] == []

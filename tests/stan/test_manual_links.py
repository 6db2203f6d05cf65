"""Every relative link of the manual leads to a file, and every anchor to a heading."""

import re
from collections import Counter
from urllib.parse import unquote

import pytest

from manual_pages import FENCE, PAGES, ROOT

LINK = re.compile(r'\]\(([^)\s]+)|^\[[^]]+\]: +(\S+)|\b(?:src|href)="([^"]+)"', re.MULTILINE)


def anchors(path):
    """The anchors that GitHub gives a page's headings."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ +(.*?) *$", FENCE.sub("", path.read_text())):
        words = re.sub(r"\]\(.*?\)", "", heading).lower()
        name = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{name}-{seen[name]}" if seen[name] else name
        seen[name] += 1


def broken_links(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text()))
    for link in map("".join, LINK.findall(prose)):
        if not re.match(r"[a-z]+:", link):
            name, _, anchor = unquote(link).partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield link


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    assert list(broken_links(ROOT / page)) == []


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# With `a_b`, too\n```sh\n# comment\n```\n`x[1](y)` [a](#with-a_b-too) [`b`](page.md)\n"
        "[c](#comment) ![d](lost.svg) [e\nf](page.md#lost)\n"
    )
    assert list(broken_links(page)) == ["#comment", "lost.svg", "page.md#lost"]

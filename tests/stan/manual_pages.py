"""The manual's pages, and their blocks of code.

A context in manual/ is a program with lines such as

    @ docs/stan.md "a phrase of one block" transformed data

each of which stands for that block, or for the named Stan section of it.
"""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
CONTEXTS = Path(__file__).with_name("manual")
PAGES = ["README.md", "CHANGELOG.md", "bench/README.md", "examples/README.md"]
PAGES += sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))

FENCE = re.compile(r"^ *```(.*?)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
MARKER = re.compile(r'^ *@ (\S+) "(.+)" ?(.*)$', re.MULTILINE)
SECTION = re.compile(
    r"^ *(functions|(?:transformed )?(?:data|parameters)|model|generated quantities) \{",
    re.MULTILINE,
)


class Block(NamedTuple):
    page: str
    language: str
    code: str


def blocks(page):
    return [Block(page, *found) for found in FENCE.findall((ROOT / page).read_text())]


def sections(code):
    """The bodies of a Stan program's sections by name, and under "" any code outside them."""
    found, outside = {}, ""
    while start := SECTION.search(code):
        end, depth = start.end(), 1
        while depth:
            depth += {"{": 1, "}": -1}.get(code[end], 0)
            end += 1
        found[start[1]] = found.get(start[1], "") + code[start.end() : end - 1]
        outside, code = outside + code[: start.start()], code[end:]
    if re.sub(r"//.*", "", outside + code).strip():
        found[""] = outside + code
    return found


def parts(block):
    """The pieces of a block that a context must place, by name."""
    return sections(block.code) if block.language == "stan" else {"": block.code}


def find(page, phrase):
    found = [block for block in blocks(page) if block.language and phrase in block.code]
    assert len(found) == 1, f'{len(found)} blocks of {page} have "{phrase}"'
    return found[0]


def placed():
    """Every (block, part) that a context has."""
    markers = (each for path in CONTEXTS.glob("*.in") for each in MARKER.findall(path.read_text()))
    return {(find(page, phrase), part) for page, phrase, part in markers}


def fill(name, folder):
    """Write the context `name` to a folder, with the manual's code in it."""
    context = (CONTEXTS / f"{name}.in").read_text()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(MARKER.sub(lambda at: parts(find(at[1], at[2]))[at[3]], context))
    return folder / name

"""Every relative link in the docs names an existing file and, if it has a fragment, a heading in it."""

import re
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/README.md")]


def parse_page(page):
    """Return the page's heading anchors, as GitHub derives them, and its link targets."""
    tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    headings = [text.content for opening, text in pairwise(tokens) if opening.type == "heading_open"]
    anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    children = [child for token in tokens for child in token.children or ()]
    return anchors, list(filter(None, (child.attrGet("href") or child.attrGet("src") for child in children)))


def list_broken_links(pages):
    parsed_pages = {page.resolve(): parse_page(page) for page in pages}
    broken_links = []
    for page, (_, targets) in parsed_pages.items():
        for target in targets:
            path, _, fragment = target.partition("#")
            file = (page.parent / path).resolve() if path else page
            is_valid = (
                fragment in parsed_pages[file][0] if fragment and file in parsed_pages else file.exists()
            )
            if not is_valid and "://" not in target:
                broken_links.append(f"{page.name}: {target}")
    return broken_links


def test_missing_file_and_heading_are_detected(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# `issue +run`\n[1](#issue-run) [2](a.md#other) ![3](b.svg) [4](https://host.test/c)")
    assert list_broken_links([page]) == ["a.md: a.md#other", "a.md: b.svg"]


def test_documentation_has_no_broken_link():
    assert list_broken_links(PAGES) == []

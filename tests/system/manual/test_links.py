"""The links between the manual's pages."""

import re

from grid import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def links_of(page):
    """Yields the file and the anchor of each link that stays within the checkout."""
    without_code = re.sub(r"`[^`]*`", "", prose_of(page))
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", without_code):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose_of(page), re.M)}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [f"{page.relative_to(ROOT)}: {file.name}#{anchor}"
              for page in PAGES for file, anchor in links_of(page)
              if not file.exists() or (anchor and anchor not in anchors_of(file))]
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links_of(ROOT / "README.md")}
    assert set((ROOT / "docs").rglob("*.md")) <= listed

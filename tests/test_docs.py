import re

import pytest

from tests.support import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_explanation_shown_is_the_real_one():
    output = run("explain", ROOT / "examples/messages/3-prize-scam.eml").stdout.decode()
    assert output in (ROOT / "docs/filter.md").read_text()


def test_the_tests_that_ci_names_exist():
    named = re.findall(r"\btests/[\w/.]+", (ROOT / ".ci/run").read_text())
    assert named and [path for path in named if not (ROOT / path).exists()] == []

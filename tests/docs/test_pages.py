"""What can be checked of the README and docs/ without running anything."""

import re

import pytest

from gpubuild.base.settings.loading import load_settings
from gpubuild.base.settings.sources import unknown_variables
from support.manual import PAGES, blocks
from support.paths import TOP


def anchors(file):
    headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "conformance/README.md"])
def test_links_lead_somewhere(page):
    file = TOP / page
    for target, anchor in re.findall(r"]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", file.read_text()):
        linked = file.parent / target if target else file
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_every_page_can_be_reached_from_the_readme():
    readme = (TOP / "README.md").read_text()
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in readme] == []


def test_the_tutorial_quotes_the_examples_kernel_as_it_is():
    (quoted,) = blocks("docs/tutorial.md", "cuda")
    lines = (TOP / "examples/rmsnorm/csrc/rms_norm.cu").read_text().splitlines()
    assert quoted.splitlines() == lines[17:23]


def test_the_variables_that_are_named_exist():
    text = "\n".join((TOP / page).read_text() for page in PAGES)
    assert unknown_variables(dict.fromkeys(re.findall(r"\bGPUBUILD_\w*[A-Z]\b", text), "")) == {}


@pytest.mark.parametrize("toml", [toml for page in PAGES for toml in blocks(page, "toml")])
def test_examples_of_settings_load_with_no_warning(toml, tmp_path, capsys):
    (tmp_path / "pyproject.toml").write_text(toml)
    load_settings(tmp_path, {})
    assert capsys.readouterr().err == ""

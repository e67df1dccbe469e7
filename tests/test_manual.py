"""Every page of the manual has links that lead somewhere, and commands that exist."""

import re
import shlex

import click
import pytest

from cli.main import main
from tests.support.manual import CHECKOUT, PAGES, blocks, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))


def links(page):
    """The file and the anchor of each link within the project."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@each_page
def test_its_links_lead_to_a_file_and_a_heading(page):
    broken = [
        (target.name, anchor)
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = CHECKOUT / "README.md"
    assert set(PAGES) - {target for target, _ in links(readme)} == {readme}


def test_every_example_has_a_command_and_options_that_exist():
    examples = [
        line
        for page in PAGES
        for _, text in blocks(page)
        for line in re.findall(r"(?m)^(?:\$ )?kueue-history ([^|>\n]+)", text)
    ]
    assert len(examples) > 50
    for example in examples:
        words, command = shlex.split(example, comments=True), main
        while isinstance(command, click.Group):
            command = command.get_command(None, words.pop(0))
        assert command, example
        known = {name for each in command.params for name in each.opts + each.secondary_opts}
        assert {each.partition("=")[0] for each in words if re.match("--?[a-z]", each)} <= known, example


def test_the_recipes_for_contributors_name_files_that_exist():
    paths = re.findall(r"`(\w+/[\w./-]*)`", prose(CHECKOUT / "CONTRIBUTING.md"))
    assert len(paths) > 20
    assert [each for each in paths if not (CHECKOUT / each).exists()] == []

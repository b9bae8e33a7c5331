"""The manual as a whole: its links, what it must cover, and its examples on the site that a reader has."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import handrail
import handrail.mcp
from handrail.conf import DEFAULTS
from tests import docs
from tests.servers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
# This one needs a site of 301 articles, which tests/entities/catalogue/test_jobs.py builds.
SESSIONS = [page for page in PAGES if "```pycon" in page.read_text() and page.stem != "edit-content"]


def prose(page):
    return docs.FENCE.sub("", page.read_text())


def links(page):
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """The ids that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)$", re.sub(r"\]\(.*?\)", "", prose(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def first_cells(pattern):
    return sorted(name for page in PAGES for name in re.findall(rf"^\| `({pattern})` \|", prose(page), re.MULTILINE))


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()


def test_every_setting_has_one_row():
    assert first_cells("|".join(DEFAULTS)) == sorted(DEFAULTS)


def test_every_system_check_has_one_row():
    pattern = r"handrail\.[EW]\d{3}"
    ids = {found for file in (ROOT / "src").rglob("*.py") for found in re.findall(pattern, file.read_text())}
    assert first_cells(pattern) == sorted(ids)


@pytest.mark.parametrize("package", [handrail, handrail.entities, handrail.mcp], ids=lambda package: package.__name__)
def test_every_public_name_is_explained(package):
    quoted = " ".join(code for page in PAGES for code in re.findall(r"`([^`]+)`", prose(page)))
    assert set(package.__all__) - set(re.findall(r"\w+", quoted)) == set()


def manage(data, *arguments):
    environment = {**os.environ, "NEWSROOM_DATA": str(data), "DJANGO_SETTINGS_MODULE": "newsroom.settings"}
    command = [sys.executable, "manage.py", *arguments]
    environment["PYTHONPATH"] = str(ROOT)
    done = subprocess.run(command, cwd=ROOT / "example", env=environment, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    data = tmp_path_factory.mktemp("newsroom")
    manage(data, "migrate")
    manage(data, "seed")
    return data


@pytest.fixture
def shell(seeded, tmp_path):
    """Run code in a fresh example site, with ``names`` as the manual sets them up."""
    shutil.copytree(seeded, tmp_path, dirs_exist_ok=True)
    start = """
from tests import docs
names = {name: value for name, value in vars(docs.run("docs/example.md")).items() if name[0] != "_"}
"""
    return lambda code: manage(tmp_path, "shell", "--no-imports", "--command", start + code)


@pytest.mark.project
@pytest.mark.parametrize("page", SESSIONS, ids=lambda page: page.stem)
def test_a_page_runs_in_the_example_site_with_only_the_names_that_the_manual_gives(shell, page):
    unexpose = """
from blog.models import Article, Author, Tag
from handrail import entities
for model in (Article, Author, Tag):
    entities.unexpose(model)
"""
    shell(f"{unexpose * (page.stem == 'expose')}docs.run({str(page)!r}, **names)")


@pytest.mark.project
def test_the_first_editing_job_runs_in_the_example_site(shell):
    shell("""
page = "docs/how-to/edit-content.md"
exec(docs.blocks(page, "python")[0].code, names)
docs.check_session(docs.blocks(page, "pycon")[0], page, names)
""")


@pytest.mark.project
def test_the_examples_of_the_commands_run_in_the_example_site(shell):
    lines = [block.code for page in ("commands", "checks") for block in docs.blocks(f"docs/reference/{page}.md", "sh")]
    # stdio would wait for a client.
    commands = [shlex.split(line)[2:] for line in lines if " stdio " not in line]
    shell(f"from django.core.management import call_command\nfor command in {commands}: call_command(*command)")

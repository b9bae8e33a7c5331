import asyncio
import json
import re
import subprocess
import sys
from io import StringIO

import pytest
from django.core.management import call_command

from tests import docs
from tests.servers import ROOT, serve
from tests.test_round_trip import connect, outputs


@pytest.mark.project
def test_the_demo_shows_a_handle_a_refusal_a_save_an_approval_an_undo_a_total_and_an_import():
    done = subprocess.run([sys.executable, ROOT / "example/demo.py"], capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^  reply .*handle:", done.stdout, re.MULTILINE)
    assert len(re.findall(r"^  refused ", done.stdout, re.MULTILINE)) == 2
    saved = "title='The ferry is back in May', hero_id=1, status='draft', price="
    assert re.findall(r"^  (?:row|page) +(.*)", done.stdout, re.MULTILINE) == [
        "title='Harbour ferry returns', hero_id=None, status='draft', price=0.00",
        *[saved + "0.00"] * 3,
        "Price: 0.00 -> 4.00",
        "Approved and saved.",
        saved + "4.00",
        saved + "0.00",
    ]
    assert "by contributor through entity_save, approved by editor" in done.stdout
    assert re.findall(r"^  total +(.*)", done.stdout, re.MULTILINE) == [
        *("Draft: 2 worth 0.00", "Published: 2 worth 3.50", "In review: 1 worth 0.00"),
        *("Draft: 2 worth 1.20", "Published: 2 worth 3.50", "In review: 1 worth 3.00"),
    ]


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_the_printed_client_settings_connect(editor, article):
    async def load(server):
        async with connect(server["url"], server["headers"]["Authorization"].removeprefix("Bearer ")) as client:
            return await outputs(client, "entity_load", type="blog.article", id=str(article.pk))

    with serve() as site:
        call_command("connect", site.url, stdout=(printed := StringIO()))
        settings = json.loads(re.search(r"\{.*\}", printed.getvalue())[0])
        assert asyncio.run(load(settings["servers"]["newsroom"]))["label"] == article.title


def test_the_readmes_tool_is_the_newsrooms():
    def statements(code):
        return {line.partition("#")[0].rstrip() for line in code.splitlines() if not line.startswith("from ")}

    shown = docs.blocks("README.md", "python")[0].code
    newsroom = (ROOT / "example/blog/agent_tools.py").read_text().replace(", approval=sets_a_price", "")
    assert statements(shown) <= statements(newsroom)

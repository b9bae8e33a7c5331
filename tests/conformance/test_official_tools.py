import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from handrail import tokens
from tests.jobs.workers import DATABASE_TASKS, worker
from tests.servers import ROOT, serve

pytestmark = [pytest.mark.node, pytest.mark.django_db(transaction=True)]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = subprocess.check_output([ROOT / ".ci/mcp-tools"], text=True).strip()
    path = os.pathsep.join([f"{folder}/node/bin", f"{folder}/node_modules/.bin", os.environ["PATH"]])
    home = str(tmp_path_factory.mktemp("home"))

    def run(*command, input=None, **variables):
        env = os.environ | {"PATH": path, "HOME": home} | variables
        return subprocess.run(
            command, cwd=folder, env=env, input=input, capture_output=True, text=True, timeout=300, check=False
        )

    return run


def warm(url):
    """Some scenarios allow half a second, and a worker's first request imports the SDK."""
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: httpx2.get(url, timeout=60, trust_env=False), range(24)))


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
@pytest.mark.parametrize(("revision", "scenarios"), [("2026-07-28", 40), ("2025-11-25", 33), ("2025-06-18", 27)])
def test_every_conformance_scenario_passes_on_two_workers(node, tmp_path, server, revision, scenarios):
    # The suite waits a second and a half to hear of a changed tool.
    quick = {"HANDRAIL": {"WATCH_SECONDS": 0.1, "CONFIGURATION_SECONDS": 0.1}}
    with serve(server=server, workers=2, urlconf="tests.conformance.fixtures", overrides=quick) as site:
        warm(url := f"{site.url}/mcp")
        done = node("conformance", "server", "--url", url, "--suite", "all", "--spec-version", revision, "-o", tmp_path)

    assert (passed(tmp_path), done.returncode) == (scenarios, 0), done.stdout[-3000:]


def test_every_scenario_of_the_tasks_extension_passes_on_two_workers(node, tmp_path):
    site = {"urlconf": "tests.conformance.task_fixtures", "overrides": {"TASKS": DATABASE_TASKS}}
    scenarios = sorted({*re.findall(r"(?<![\w-])tasks-[a-z-]+", node("conformance", "list").stdout)})
    with worker(**site), worker(**site), serve(workers=2, **site) as served:
        warm(url := f"{served.url}/mcp")
        runs = [node("conformance", "server", "--url", url, "--scenario", name, "-o", tmp_path) for name in scenarios]
    assert (passed(tmp_path), {run.returncode for run in runs}) == (10, {0}), [run.stdout[-500:] for run in runs]


def passed(folder):
    """Return the number of scenarios that have left a report, none of which may have a fault."""
    reports = {file.parent.name: json.loads(file.read_text()) for file in folder.glob("*/checks.json")}
    faults = [
        f"{name}: {check['status']} {check['id']}: {check.get('errorMessage')}"
        for name, checks in reports.items()
        for check in checks
        if check["status"] in ("FAILURE", "WARNING")
    ]
    assert not faults, "\n".join(faults)
    return len(reports)


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_inspectors_strict_lint_is_clean_for_the_example_site(node, editor, era):
    editor.is_superuser = True
    editor.save()
    with serve() as site:
        done = node(
            *("mcp-inspector", "--cli", f"{site.url}/mcp", "--method", "tools/list", "--strict", "--protocol-era", era),
            *("--header", f"Authorization: Bearer {tokens.issue(editor)[1]}"),
        )
    assert (done.returncode, done.stderr) == (0, "")
    assert "entity_save" in [tool["name"] for tool in json.loads(done.stdout)["tools"]]


def test_the_typescript_client_lists_and_calls_the_example_sites_tools(node, contributor, article, editors_article):
    entity = f"blog.article:{article.pk}"
    calls = [
        {"name": "entity_load", "arguments": {"type": "blog.article", "id": str(article.pk)}},
        {"name": "entity_save", "arguments": {"entity": entity, "values": {"title": "Back in May"}}},
        {"name": "entity_save", "arguments": {"entity": entity, "values": {"price": "-1"}}},
        {"name": "entity_load", "arguments": {"type": "blog.article", "id": str(editors_article.pk)}},
        {"name": "entity_load", "arguments": {}},
    ]
    with serve(workers=2) as site:
        plan = {"url": f"{site.url}/mcp", "token": tokens.issue(contributor)[1], "calls": calls}
        script = Path(__file__).with_name("client.mjs").read_text()
        done = node("node", "--input-type=module", input=script, PLAN=json.dumps(plan))

    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert {"entity_load", "set_hero"} < set(seen["tools"])
    assert [result["isError"] for result in seen["results"]] == [False, False, True, True, True]
    article.refresh_from_db()
    assert article.title == "Back in May"

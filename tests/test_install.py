import asyncio
import re
import subprocess
import sys
import venv
import zipfile
from dataclasses import replace

import httpx2
import pytest

from tests import docs
from tests.reader import ADDRESS, Reader
from tests.servers import ROOT
from tests.test_round_trip import connect, outputs

pytestmark = pytest.mark.install

PLACEHOLDER = "path/to/django-handrail"
UNASKED = "createsuperuser --noinput --email admin@example.org"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that both must be whole."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_carries_every_file_of_the_package_and_no_other(wheel):
    source = ROOT / "src"
    files = (file for file in (source / "handrail").rglob("*") if file.is_file() and file.suffix != ".pyc")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {file.relative_to(source).as_posix() for file in files}
    assert {"handrail/py.typed", "handrail/migrations/0001_initial.py"} <= packed


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_readmes_steps_give_a_new_project_a_working_server(origin, request, tmp_path):
    source = request.getfixturevalue("wheel") if origin == "wheel" else f"git+{ROOT.as_uri()}"
    steps = docs.blocks("README.md", "sh", "python")
    install, *steps = steps[next(index for index, step in enumerate(steps) if PLACEHOLDER in step.code) :]
    venv.create(tmp_path / "venv", with_pip=True)
    (tmp_path / "site").mkdir()

    with Reader(tmp_path / "site", tmp_path / "venv/bin/python") as reader:
        reader.follow(replace(install, code=install.code.replace(PLACEHOLDER, f"'{source}'")))
        assert str(tmp_path) in reader.run("python -c 'import handrail; print(handrail.__file__)'")

        # What the README takes for granted: a project with a row.
        reader.run("django-admin startproject mysite . && python manage.py migrate")
        reader.run("""python manage.py shell -c "Group.objects.create(name='Old')" """)

        steps = [replace(step, code=step.code.replace("createsuperuser", UNASKED)) for step in steps]
        printed = {command: output for step in steps for command, output in reader.follow(step).items()}
        token = printed["python manage.py handrail token admin"].strip()
        url = re.search(rf"`(http://{ADDRESS}\S*)`", (ROOT / "README.md").read_text())[1]
        asyncio.run(rename_group(url.replace(ADDRESS, reader.address), token))

        assert reader.run('python manage.py shell -v 0 -c "print(Group.objects.get())"') == "New\n"


async def rename_group(url, token):
    async with connect(url, token) as client:
        group = (await outputs(client, "entity_load", type="auth.group", id="1"))["entity"]
        await outputs(client, "field_set_value", entity=group, field="name", value="New")
        await outputs(client, "entity_save", entity=group)


def test_the_wagtail_guide_takes_a_new_project_to_a_connected_client(wheel, tmp_path):
    guide = "docs/how-to/wagtail.md"
    venv.create(tmp_path / "venv", with_pip=True)
    (tmp_path / "site").mkdir()

    with Reader(tmp_path / "site", tmp_path / "venv/bin/python") as reader, httpx2.Client(trust_env=False) as browser:
        reader.environment |= {"DJANGO_SUPERUSER_PASSWORD": "sesame"}
        printed = {}
        for step in docs.blocks(guide, "sh", "python"):
            code = step.code.replace(PLACEHOLDER, str(wheel)).replace("createsuperuser", UNASKED)
            printed |= reader.follow(replace(step, code=code))
        token = printed["python manage.py handrail token admin"].strip()
        url = re.search(rf"`(http://{ADDRESS}\S*)`", (ROOT / guide).read_text())[1].replace(ADDRESS, reader.address)
        link, home = asyncio.run(rename_home_page(url, token)), f"http://{reader.address}/"

        def submit(address, **fields):
            return browser.post(address, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"], **fields})

        login = browser.get(link, follow_redirects=True).url
        assert login.path == "/admin/login/"
        submit(login, username="admin", password="sesame")
        assert "Agents (1)" in browser.get(link).text
        assert "Harbour Bakery" not in browser.get(home).text
        submit(link, decision="approve")
        assert "Harbour Bakery" in browser.get(home).text


async def rename_home_page(url, token):
    """Return the link at which a person approves publishing it."""
    async with connect(url, token) as client:
        [home] = (await outputs(client, "entity_list", type="home.homepage"))["items"]
        await outputs(client, "entity_save", entity=home["ref"], values={"title": "Harbour Bakery"})
        return (await outputs(client, "entity_action", action="publish", entities=[home["ref"]]))["approval_url"]

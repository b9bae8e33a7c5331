"""Every command of a site pays for what Handrail imports and builds as it starts."""

import subprocess
import sys

import pytest

from tests.servers import environment

HEAVY = ["django.test", "mcp", "mcp_types", "oauth2_provider", "openpyxl", "opentelemetry", "PIL", "pydantic"]
URLS = """
from django.contrib.auth.models import Group
from handrail import entities
from handrail.mcp import Server

entities.expose(Group, write=True)
urlpatterns += Server("mysite", tools=entities.TOOLS).urls
"""
CHECK = f"""
import sys
from django.core.management import execute_from_command_line

execute_from_command_line(["manage.py", "check", "--settings", "mysite.settings"])
print("handrail.admin" in sys.modules, [name for name in {HEAVY} if name in sys.modules])
"""


@pytest.mark.project
def test_checking_a_new_project_compiles_no_tool_and_imports_nothing_heavy(tmp_path):
    def run(*words):
        return subprocess.check_output([sys.executable, *words], cwd=tmp_path, env=environment(), text=True)

    run("-m", "django", "startproject", "mysite", ".")
    for name, text in (("settings.py", 'INSTALLED_APPS += ["handrail"]\n'), ("urls.py", URLS)):
        with (tmp_path / "mysite" / name).open("a") as file:
            file.write(text)
    assert run("-c", CHECK).splitlines() == ["System check identified no issues (0 silenced).", "True []"]

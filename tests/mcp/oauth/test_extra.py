"""Handrail where the toolkit is not installed, and what a site with it loads at the start."""

import subprocess
import sys

import pytest

from tests.servers import environment

ABSENT = "import sys; sys.modules.update(oauth2_provider=None, oauthlib=None)\n"
SETUP = """
import sys, django
from django.core.management import call_command
django.setup()
"""


def run(code, folder, settings="newsroom.settings"):
    variables = environment(settings=settings) | {"NEWSROOM_DATA": str(folder)}
    return subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True, check=False)


@pytest.mark.project
def test_handrail_serves_a_call_without_the_toolkit(tmp_path):
    code = """
call_command("migrate", verbosity=0, skip_checks=False)
from blog.roles import staff_member
from handrail import tokens
from tests.mcp.oauth.logins import works
print(works(tokens.issue(staff_member("editor"))[1], headers={"Host": "localhost"}))
"""
    done = run(ABSENT + SETUP + code, tmp_path)
    assert done.stdout == "True\n", done.stderr


@pytest.mark.project
def test_oauth_without_the_toolkit_names_the_extra(tmp_path):
    code = "django.conf.settings.ROOT_URLCONF = 'tests.mcp.oauth.urls'; call_command('check')"
    assert "django-handrail[oauth]" in run(ABSENT + SETUP + code, tmp_path).stderr


def test_a_command_does_not_load_the_views(tmp_path):
    code = """
django.conf.settings.ROOT_URLCONF = "tests.mcp.oauth.urls"
call_command("check")
print([name for name in ("oauth2_provider.views", "handrail.mcp.oauth.validator", "mcp") if name in sys.modules])
"""
    done = run(SETUP + code, tmp_path, "tests.settings")
    assert done.stdout.endswith("\n[]\n"), done.stderr

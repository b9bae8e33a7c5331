"""Sites that need their own settings. Each one's tests run in a process of their own."""

import os
import subprocess
import sys
from importlib import metadata

import django
import pytest
from packaging.requirements import Requirement

from tests.servers import ROOT


def run_tests_of(site, *options):
    command = [sys.executable, "-m", "pytest", "-q", f"--ds=tests.sites.{site}.settings", *options]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [*command, f"tests/sites/{site}/cases.py"],
        cwd=ROOT,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.server
def test_django_oscars_admins_as_they_are():
    [needs] = [r for r in map(Requirement, metadata.requires("django-oscar")) if r.name.lower() == "django"]
    if not needs.specifier.contains(django.__version__, prereleases=True):
        pytest.skip(f"django-oscar needs {needs}")
    run_tests_of("shop", "--no-migrations")


@pytest.mark.server
def test_a_site_with_its_own_user_model_no_time_zones_and_arrays():
    run_tests_of("club")

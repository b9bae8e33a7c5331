"""With each package, the tools show what the admin's pages show, and leave every table as those pages do."""

import pytest
from django.apps import apps

from tests.packages.case import STEPS

CASES = apps.get_app_config("demo").cases


@pytest.mark.parametrize(
    ("name", "step"),
    [(name, step) for name, case in CASES.items() for step in STEPS if step != "search" or case.search],
)
def test_the_pages_and_the_tools_agree(start, name, step):
    start(CASES[name]).step(step)

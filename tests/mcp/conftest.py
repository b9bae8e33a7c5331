import pytest
from django.test import override_settings

from handrail import tokens
from tests.mcp.clients import URLCONF, Wire


@pytest.fixture(autouse=True, scope="module")
def _urls():
    with override_settings(ROOT_URLCONF=URLCONF):
        yield


@pytest.fixture
def token(editor):
    return tokens.issue(editor, name="laptop")[1]


@pytest.fixture
def wire(token):
    return Wire(token)

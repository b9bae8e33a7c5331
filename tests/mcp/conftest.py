import pytest

from handrail import tokens
from tests.mcp.clients import URLCONF, Wire


@pytest.fixture(autouse=True)
def _urls(settings):
    settings.ROOT_URLCONF = URLCONF


@pytest.fixture
def token(editor):
    return tokens.issue(editor, name="laptop")[1]


@pytest.fixture
def wire(token):
    return Wire(token)

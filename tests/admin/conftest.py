import pytest
from django.contrib.auth.models import Permission, User
from django.test import override_settings

from handrail import tokens
from tests.mcp.clients import Wire

URLCONF = "tests.admin.offers"


@pytest.fixture(autouse=True, scope="module")
def _urls():
    with override_settings(ROOT_URLCONF=URLCONF):
        yield


@pytest.fixture
def chief(db):
    return User.objects.create_superuser("chief", password="chief")


@pytest.fixture
def desk(editor):
    """The editor's MCP client."""
    return Wire(tokens.issue(editor)[1], path="/desk")


@pytest.fixture
def signed_in(client):
    """Signs the test client in as a user, who is first given these permissions."""

    def sign_in(user, *codenames):
        found = Permission.objects.filter(codename__in=codenames)
        assert len(found) == len(codenames)
        user.user_permissions.add(*found)
        client.force_login(user)
        return client

    return sign_in

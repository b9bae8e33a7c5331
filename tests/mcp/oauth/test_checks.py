import pytest
from django.core.checks import run_checks
from django.http import HttpResponse
from django.urls import include, path, re_path

from handrail.mcp.oauth import provider_settings
from handrail.mcp.oauth.validator import Validator
from tests import docs
from tests.mcp.oauth import urls


class OwnValidator(Validator):
    pass


def problems():
    return [(error.id, f"{error.msg} {error.hint}") for error in run_checks(tags=["handrail"]) if ".E1" in error.id]


def test_the_helpers_values_pass_with_a_validator_of_the_sites_own(settings):
    assert problems() == []
    settings.OAUTH2_PROVIDER = provider_settings(OAUTH2_VALIDATOR_CLASS=f"{__name__}.OwnValidator")
    assert problems() == []


def test_the_toolkits_own_deployment_check_warns_only_of_loopback_redirects():
    found = [message.id for message in run_checks(include_deployment_checks=True, tags=["security"])]
    assert [name for name in found if name.startswith("oauth2_provider")] == ["oauth2_provider.W008"]


def test_the_manuals_narrower_settings_pass(settings):
    page = docs.run("docs/how-to/oauth.md", skip=["# mysite/"], provider_settings=provider_settings)
    settings.OAUTH2_PROVIDER = page.OAUTH2_PROVIDER
    assert problems() == []
    assert page.OAUTH2_PROVIDER["DCR_ENABLED"] is False


def test_a_site_without_an_oauth_server_is_not_checked(settings, route):
    settings.OAUTH2_PROVIDER = {}
    assert [name for name, _ in problems()] == ["handrail.E102"]
    route()
    assert problems() == []


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("OAUTH2_VALIDATOR_CLASS", "oauth2_provider.oauth2_validators.OAuth2Validator", "subclass"),
        ("CIMD_METADATA_FETCHER", "no.such.Fetcher", "claude.ai and ChatGPT"),
        ("CIMD_REGISTRATION_PERMISSION_CLASSES", ["oauth2_provider.cimd.AllowAllCIMDPermission"], "fetch a URL"),
        ("ALLOW_LOCALHOST_LOOPBACK", False, "Claude Code"),
        ("COMPLIANT_BCP_RFC9700_TOKEN_STORAGE", False, "working tokens"),
        ("REFRESH_TOKEN_GRACE_PERIOD_SECONDS", 60, "Use 0"),
        ("DCR_ENABLE", False, "DCR_ENABLED"),
    ],
)
def test_a_wrong_value_is_named_with_its_effect(name, value, named, settings):
    settings.OAUTH2_PROVIDER = provider_settings(**{name: value})
    ((_, text),) = problems()
    assert name in text
    assert named in text


@pytest.mark.parametrize(
    "routes",
    [
        [path("api/", include(urls.server.urls))],
        [path("", include((urls.server.urls, "agents")))],
        [re_path("", HttpResponse), *urls.server.urls],
        [path("", include("oauth2_provider.urls")), *urls.server.urls],
    ],
)
def test_metadata_that_clients_cannot_find_is_named(routes, route):
    route(urls.urlpatterns[0], *routes)
    assert [name for name, _ in problems()] == ["handrail.E105"] * 2


def test_a_missing_login_page_and_template_are_named(settings, route):
    route(*urls.server.urls)
    settings.TEMPLATES = []
    assert [name for name, _ in problems()] == ["handrail.E106", "handrail.E107"]

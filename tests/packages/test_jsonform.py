"""A value is checked against the schema of django-jsonform."""

import pytest

from tests.packages.demo.jsonform import CASES, Banner


@pytest.fixture
def site(start):
    return start(CASES["jsonform"])


TOO_WIDE = {"style": {"colour": "red", "width": 500}}


def test_a_value_against_the_schema_is_refused(site):
    site.change(TOO_WIDE, refused=True)


def test_the_refusal_says_what_the_widget_would_show(site):
    message = site.tools.refusal("entity_save", entity=site.tools.ref(), values=TOO_WIDE)
    assert "width" in message
    assert "100" in message


def test_an_untouched_value_is_kept(site):
    site.change({"name": "Changed"})


def test_a_stored_value_against_the_schema_is_named_when_another_field_is_saved(site):
    Banner.objects.update(**TOO_WIDE)
    assert "width" in site.tools.refusal("entity_save", entity=site.tools.ref(), values={"name": "Changed"})

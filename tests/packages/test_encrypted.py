"""The database cannot compare an encrypted column, so a filter on it is refused and does not just find nothing."""

import pytest
from django.db import connection

from tests.packages.demo.encrypted import CASES


@pytest.fixture
def site(start):
    return start(CASES["encrypted"])


@pytest.mark.parametrize(
    "filters",
    [
        {"diagnosis": "Measles"},
        {"diagnosis__in": ["Measles"]},
        {"diagnosis__icontains": "meas"},
        {"not": {"diagnosis": "Measles"}},
    ],
    ids=["exact", "in", "icontains", "not"],
)
def test_a_filter_is_refused(site, filters):
    assert site.pages.load()["diagnosis"] == ("writable", "Measles")
    assert "diagnosis" in site.tools.refusal("entity_list", type="demo.patient", filters=filters)


def test_a_saved_value_is_stored_encrypted(site):
    site.tools.change({"diagnosis": "Scarlet fever"})
    assert site.pages.load()["diagnosis"] == ("writable", "Scarlet fever")
    with connection.cursor() as cursor:
        cursor.execute("SELECT diagnosis FROM demo_patient")
        assert "Scarlet fever" not in str(cursor.fetchall())

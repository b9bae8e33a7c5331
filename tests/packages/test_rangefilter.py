"""What the filters of django-admin-rangefilter find, a filter on the field finds."""

import pytest

from tests.packages.demo.rangefilter import CASES


@pytest.fixture
def site(start):
    return start(CASES["rangefilter"])


@pytest.mark.parametrize(("field", "low", "high"), [("due", "2026-02-01", "2026-02-15"), ("weight", 15, 20)])
def test_a_range_has_the_same_rows(site, field, low, high):
    assert site.pages.list({f"{field}__range__gte": low, f"{field}__range__lte": high}) == [2]
    assert site.tools.list(filters={f"{field}__gte": low, f"{field}__lte": high}) == [2]

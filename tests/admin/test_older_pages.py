"""Saving a page that was opened before a colleague's change keeps that change."""

import pytest

from handrail.models import ToolConfiguration
from tests.admin.conftest import URLCONF
from tests.browsers import log_in, screenshot
from tests.servers import serve

pytestmark = [pytest.mark.browser, pytest.mark.django_db(transaction=True)]

LIST = "/admin/handrail/toolconfiguration/"
rows = ToolConfiguration.objects


@pytest.fixture
def visit(page, chief):
    with serve(urlconf=URLCONF) as site:
        log_in(page, site.url, "chief")
        yield lambda address: page.goto(site.url + address)


def save(page):
    with page.expect_navigation() as navigation:
        page.click("[name=_save]")
    assert navigation.value.ok


def test_an_older_list_saves_only_the_boxes_that_were_clicked(page, visit):
    for name, enabled in {"a": True, "b": False, "c": True, "d": False, "e": True}.items():
        rows.create(tool="hail", server="bureau", name=name, enabled=enabled)
    visit(LIST)
    rows.filter(name__in="ae").update(enabled=False)
    rows.filter(name="b").update(enabled=True)
    rows.filter(name="c").update(description="A colleague's words.")
    rows.create(tool="hail", server="bureau", name="0")
    for position in (2, 3, 4):
        page.click(f"[name=form-{position}-enabled]")
    save(page)
    screenshot(page, "older-list")
    assert sorted(rows.filter(enabled=True).values_list("name", flat=True)) == ["0", "b", "d"]
    assert rows.get(name="c").description == "A colleague's words."

    rows.filter(name="0").delete()
    page.click("[name=form-0-enabled]")
    save(page)
    assert not rows.filter(name__in=["0", ""]).exists()


def test_an_older_change_page_keeps_a_colleagues_fields_and_refuses_to_replace_one(page, visit):
    row = rows.create(tool="hail", server="bureau", description="One.\nTwo.", locked={"times": 2})
    visit(address := f"{LIST}{row.pk}/change/")
    rows.update(enabled=False, locked={"times": 3}, name="greet")
    page.fill("[name=description]", "One.\nThree.")
    save(page)
    stored = rows.values_list("enabled", "locked", "name", "description")
    assert stored.get() == (False, {"times": 3}, "greet", "One.\nThree.")

    visit(address)
    rows.update(locked={"times": 4}, description="Theirs.")
    page.fill("[name=locked]", '{"times": 5}')
    for _ in range(2):
        save(page)
        assert "Someone else has changed this" in page.inner_text(".field-locked .errorlist")
    screenshot(page, "older-change-page")
    page.fill("[name=locked]", '{"times": 4}')
    page.check("[name=enabled]")
    save(page)
    assert stored.get() == (True, {"times": 4}, "greet", "Theirs.")

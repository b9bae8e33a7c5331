"""A filter's value may be another field, or "me" for the caller."""

import random
from itertools import product

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import F

from blog.models import Article, Author
from tests.entities.admins import fresh, save, staff
from tests.entities.query.test_combined_filters import found
from tests.vault.exposures import vault_exposed
from tests.vault.models import Agent, Case, Reading, Region, Station, Topic
from tests.wire import ref, refused

PAIRS = [
    (Reading, "integer", "big"),
    (Reading, "decimal", "id"),
    (Reading, "char", "text"),
    (Reading, "datetime__date", "date"),
    (Reading, "integer", "backup__height"),
    (Reading, "char", "station__region__name"),
    (Station, "readings__integer", "readings__big"),
    (Station, "readings__integer", "readings__backup__height"),
]


@pytest.fixture(autouse=True)
def _vault():
    with vault_exposed():
        yield


@pytest.mark.parametrize("row_by_row", [False, True])
def test_a_comparison_finds_what_djangos_f_finds_and_not_finds_the_rest(root, monkeypatch, row_by_row):
    for model in (Region, Station, Reading) if row_by_row else ():
        monkeypatch.setattr(admin.site.get_model_admin(model), "has_view_permission", lambda request, obj=None: True)
    pick, numbers = random.Random(0).choice, [1, 2, 3, None]
    regions = [Region.objects.create(name=name) for name in "ab"]
    stations = [Station.objects.create(code=f"s{n}", height=pick(numbers), region=pick(regions)) for n in range(12)]
    for pk in range(1, 31):
        values = {name: pick(numbers) for name in ("integer", "big", "decimal")}
        values |= {name: pick([*stations, None]) for name in ("station", "backup")}
        values |= {name: pick("abc") for name in ("char", "text")}
        Reading.objects.create(pk=pk, date=f"2027-01-0{pick('12')}", datetime=f"2027-01-0{pick('12')}T12:00Z", **values)
    for (model, left, right), lookup in product(PAIRS, ["", "__lt", "__gte"]):
        expected = {ref(row) for row in model.objects.filter(**{left + lookup: F(right)})}
        filters = {left + lookup: {"field": right}}
        assert found(root, model, filters) == expected, filters
        assert found(root, model, {"not": filters}) == {ref(row) for row in model.objects.all()} - expected, filters
        assert expected or left == "decimal"


def test_a_pattern_in_the_other_field_is_only_text(root):
    inside, _ = Reading.objects.create(text="a 5% rise", char="5%"), Reading.objects.create(text="50", char="5%")
    assert found(root, Reading, {"text__icontains": {"field": "char"}}) == {ref(inside)}


def test_two_foreign_keys_are_equal_only_where_their_row_is_visible(db, administer):
    administer(Case, fields=["title", "lead", "handler"])
    seen, hidden = Agent.objects.create(pk=1, alias="Ann"), Agent.objects.create(pk=2, alias="X", classified=True)
    pairs = [(seen, seen), (seen, None), (hidden, hidden), (seen, hidden)]
    cases = [Case.objects.create(pk=pk, lead=lead, handler=handler) for pk, (lead, handler) in enumerate(pairs, 1)]
    assert found(staff("view_case", "view_agent"), Case, {"lead": {"field": "handler"}}) == {ref(cases[0])}


def test_a_row_that_hides_either_field_does_not_match(db):
    clerk = staff("view_case", "view_topic")
    shown = Case.objects.create(pk=1, title="Same", summary="Same", theme=Topic.objects.create(pk=1, name="Same"))
    covert = Topic.objects.create(pk=2, name="Same", covert=True)
    Case.objects.create(pk=2, title="Same", summary="Same", sealed=True, theme=covert)
    for left, right in [("title", "summary"), ("summary", "title"), ("title", "theme__name")]:
        assert found(clerk, Case, {left: {"field": right}}) == {ref(shown)}
    assert found(clerk, Case, {"not": {"title": {"field": "summary"}}}) == set()


def test_a_json_field_takes_that_object_as_a_value(root):
    reading = Reading.objects.create(json={"field": "char"})
    assert found(root, Reading, {"json": {"field": "char"}}) == {ref(reading)}


@pytest.mark.parametrize(
    ("key", "other", "advice"),
    [
        ("integer", "char", "integer is a number and char is a text"),
        ("datetime__lt", "date", '"datetime__date"'),
        ("integer__in", "big", "gt, gte"),
        ("integer", "bgi", "has no field"),
        ("integer", 5, "in text"),
        ("integer", "json", "no single plain value"),
        ("integer", "station", "no single plain value"),
        ("char", "regions__name", "only through foreign keys"),
        ("station__height", "integer", '"station__FIELD"'),
        ("station", "regions", "same type"),
        ("regions", "station", "same type"),
    ],
)
def test_what_cannot_be_compared_is_refused(root, key, other, advice):
    [problem] = refused("input", root, "entity_list", type="vault.reading", filters={key: {"field": other}}).errors
    assert problem.location == f"filters.{key}"
    assert advice in problem.message


class TestMe:
    def test_it_is_the_callers_user_or_their_profile(self, editor, article, editors_article):
        editor.is_superuser = True
        assert found(editor, User, {"id": "me"}) == {ref(editor)}
        assert found(editor, Author, {"user": "me"}) == found(editor, Author, {"id": "me"}) == {ref(editor.author)}
        for key in ("author", "author__user"):
            assert found(editor, Article, {key: "me"}) == {ref(editors_article)}
            assert found(editor, Article, {"not": {key: "me"}}) == {ref(article)}
        assert len(found(editor, Article, {"author__in": ["me", ref(article.author)]})) == 2

    def test_a_user_without_a_profile_has_no_rows(self, root, article):
        assert found(root, Article, {"author": "me"}) == set()

    def test_a_hidden_link_to_the_user_has_no_say(self, root, article, administer):
        administer(Author, fields=["name"])
        assert (
            "not an id" in refused("input", root, "entity_list", type="blog.article", filters={"author": "me"}).message
        )

    def test_it_is_only_text_to_a_text_field(self, root):
        reading = Reading.objects.create(char="me")
        assert found(root, Reading, {"char": "me"}) == {ref(reading)}

    def test_it_can_be_saved(self, root, editor):
        save(root, editor.author, user="me")
        assert fresh(editor.author).user == root

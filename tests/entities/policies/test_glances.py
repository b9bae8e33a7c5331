"""A call that only glances at a row's change view shows and saves what it would by opening the page."""

from unittest import mock

import pytest
from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Value
from django.http import HttpResponseRedirect
from django.template.response import TemplateResponse
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from blog.models import Article, Author, Source, Tag
from tests.entities.admins import inline
from tests.entities.writes.test_bulk_saves import said
from tests.queries import captured_queries
from tests.wire import ok, run

ROWS = 6
hidden = set()
"""State that a view keeps outside the admin and the request, as it would on the thread."""


def plain(self, request, view):
    return view({"subtitle": "Hello"})


def deny(self, request, view):
    raise PermissionDenied


def redirect_afterwards(self, request, view):
    view(None)
    return HttpResponseRedirect("/")


def forbid_afterwards(self, request, view):
    response = view(None)
    response.status_code = 403
    return response


def exclude_on_the_admin(self, request, view):
    self.readonly_fields, self.fields = ["title"], ["title", "price"]
    return view(None)


def shorten_on_the_admin(self, request, view):
    self.fields = ["title", "price"]
    return view(None)


def exclude_in_place(self, request, view):
    self.fields.remove("notes")
    try:
        return view(None)
    finally:
        self.fields.append("notes")


def note_on_the_request(self, request, view):
    request.is_brief = True
    return view(None)


def hiding(name, method=None):
    def rule(self, request, view):
        hidden.update([name] if method in (None, request.method) else [])
        try:
            return view(None)
        finally:
            hidden.clear()

    return rule


note_elsewhere = hiding("notes")


def drop_the_inline(self, request, view):
    self.inlines = []
    return view(None)


def write_first(self, request, view):
    Article.objects.filter(pk=request.resolver_match.kwargs["object_id"]).update(body=f"Seen by {request.method}")
    return view(None)


def mask_in_the_response(self, request, view):
    response = view(None)
    response.context_data["adminform"].form.initial["notes"] = "***"
    return response


def drop_from_the_response(self, request, view):
    response = view(None)
    if context := getattr(response, "context_data", None):
        context["adminform"].fieldsets = [(None, {"fields": ["title"]})]
    return response


RULES = [
    *(plain, deny, redirect_afterwards, forbid_afterwards, exclude_on_the_admin, exclude_in_place),
    *(note_on_the_request, note_elsewhere, mask_in_the_response, drop_from_the_response),
    *(hiding("price", "POST"), hiding("source urls"), hiding("sources"), hiding("row"), drop_the_inline, write_first),
    *(hiding(forms.PasswordInput), hiding(forms.HiddenInput), shorten_on_the_admin),
]


def formfield_for_dbfield(self, db_field, request, **kwargs):
    if db_field.name == "notes" and (widget := next((each for each in hidden if isinstance(each, type)), None)):
        kwargs["widget"] = widget
    return admin.ModelAdmin.formfield_for_dbfield(self, db_field, request, **kwargs)


@pytest.fixture(params=[{}, {"formfield_for_dbfield": formfield_for_dbfield}], ids=["Django's fields", "own fields"])
def rules(administer, request):
    """Return each article's rule by its id, for a test to change."""
    author = Author.objects.create(name="Ann")
    rows = [Article.objects.create(title=n, slug=n, body="Text", author=author, notes=f"Note {n}") for n in range(ROWS)]
    rules = {str(row.pk): plain for row in rows}

    def change_view(self, request, object_id, form_url="", extra_context=None):
        def view(context):
            return admin.ModelAdmin.change_view(self, request, object_id, form_url, context)

        return rules[object_id](self, request, view)

    def get_readonly_fields(self, request, obj=None):
        return [*self.readonly_fields, *hidden & {*fields}, *(["price"] if getattr(request, "is_brief", False) else [])]

    fields = ["title", "price", "notes"]
    Source.objects.bulk_create(Source(article=row, title="Atlas", url="https://example.org/") for row in rows)
    sources = inline(
        Source,
        get_exclude=lambda *args: ["url"] if "source urls" in hidden else [],
        **{f"has_{verb}_permission": lambda *args: "sources" not in hidden for verb in ("view", "change")},
    )
    administer(
        Article,
        **request.param,
        fields=fields,
        inlines=[sources],
        change_view=change_view,
        get_readonly_fields=get_readonly_fields,
        get_queryset=lambda *args: Article.objects.none() if "row" in hidden else Article.objects.all(),
    )
    return rules


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(chosen=st.lists(st.sampled_from(RULES), min_size=ROWS, max_size=ROWS))
@example(chosen=[plain, shorten_on_the_admin, note_on_the_request, note_elsewhere, hiding("row"), plain])
def test_a_glance_gives_what_the_page_does(editor, rules, chosen):
    def listings():
        queries = [{}, {"filters": {"title__gte": "1"}}]
        return [ok(editor, "entity_list", type="blog.article", **query) for query in queries]

    rules.update(zip(rules, chosen, strict=True))
    with mock.patch("handrail.entities.policies.admin_glances.FAILED_GLANCES", 0):
        opened = listings()
    assert listings() == opened


kept_forms = pytest.mark.parametrize("rules", [{}], indirect=True)


@kept_forms
@pytest.mark.parametrize("rule", RULES)
def test_a_load_and_a_save_at_a_glance_are_those_of_the_page(editor, rules, rule):
    def story():
        with transaction.atomic():
            for tool, arguments in (("entity_load", {}), ("entity_save", {"values": {"price": 5}})):
                outcome = run(editor, tool, entity=f"blog.article:{key}", **arguments)
                if outcome.ok:
                    outcome.outputs.pop("entity")
                yield said(outcome)
            yield list(Article.objects.values("price", "body", "notes")), list(Source.objects.values())
            transaction.set_rollback(True)

    rules[key := next(iter(rules))] = rule
    with mock.patch("handrail.entities.policies.admin_glances.FAILED_GLANCES", 0):
        opened = list(story())
    assert list(story()) == opened


def test_a_view_that_only_calls_through_costs_no_select_for_each_row(editor, rules):
    def selects(limit):
        with captured_queries() as queries:
            assert len(ok(editor, "entity_list", type="blog.article", limit=limit)["items"]) == limit
        return sum(str(query).count("SELECT") > 0 for query in queries)

    selects(1)
    assert selects(ROWS - 1) == selects(2)


def test_no_row_of_a_list_sees_what_the_view_wrote_for_another(editor, rules):
    def take_a_lock(self, request, view):
        if Tag.objects.filter(name="Lock").exists():
            raise PermissionDenied
        Tag.objects.create(name="Lock")
        return view(None)

    rules.update(dict.fromkeys(list(rules)[1::2], take_a_lock))
    items = ok(editor, "entity_list", type="blog.article")["items"]
    assert [item["values"].get("notes") for item in items] == [f"Note {n}" for n in range(ROWS)]
    assert not Tag.objects.filter(name="Lock")


def after_the_save(rule):
    """Return a rule that lets the page open and save, and follows ``rule`` once the row has a price."""

    def follow(self, request, view):
        is_saved = Article.objects.filter(price__gt=0).exists()
        return (rule if is_saved else plain)(self, request, view)

    return follow


@kept_forms
@pytest.mark.parametrize("rule", RULES)
def test_a_receipt_says_of_an_undo_what_the_page_would(editor, rules, rule):
    def forecast():
        Article.objects.update(price=0)
        saved = ok(editor, "entity_save", entity=f"blog.article:{key}", values={"price": 5, "notes": next(notes)})
        return saved["can_undo"], saved.get("why_not")

    key, notes = next(iter(rules)), iter(["One", "Two"])
    rules[key] = after_the_save(rule)
    with mock.patch("handrail.entities.policies.admin_glances.FAILED_GLANCES", 0):
        opened = forecast()
    assert forecast() == opened
    if rule in (plain, deny, note_elsewhere):
        assert opened[0] is (rule is plain)


@kept_forms
def test_a_view_that_only_calls_through_makes_no_page(editor, rules):
    pages = []

    def count_pages(self, request, view):
        pages.append(type(response := view(None)))
        return response

    rules.update(dict.fromkeys(rules, count_pages))
    ok(editor, "entity_list", type="blog.article")
    assert pages.count(TemplateResponse) == 0
    assert ok(editor, "entity_save", entity=f"blog.article:{next(iter(rules))}", values={"price": 5})["can_undo"]
    assert pages.count(TemplateResponse) == 0


def test_a_load_has_what_the_queryset_adds_only_for_the_rows_own_page(administer, root, article):
    def get_queryset(self, request):
        is_page = request.resolver_match.url_name.endswith("_change")
        return Article.objects.annotate(readers=Value(7)) if is_page else Article.objects.all()

    administer(
        Article,
        fields=["reach"],
        readonly_fields=["reach"],
        reach=lambda self, row: row.readers,
        get_queryset=get_queryset,
        change_view=lambda self, request, object_id: admin.ModelAdmin.change_view(self, request, object_id, ""),
    )
    assert ok(root, "entity_load", type="blog.article", id=str(article.pk))["values"] == {"reach": 7}

"""A list, a search and a bulk edit have the rows that the admin's change list has, in its order."""

import pytest
from django.contrib import admin, messages
from django.contrib.admin.views.main import ChangeList
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse, HttpResponseRedirect

from blog.models import Article, Author, Source, Tag
from tests.entities.admins import fresh, inline
from tests.queries import captured_queries
from tests.vault.models import Case
from tests.wire import ok, refused, run

ARTICLE = "blog.article"


@pytest.fixture
def articles(db):
    author = Author.objects.create(name="Ann")
    return [
        Article.objects.create(title=title, slug=title, body="Text", status=status, author=author, price=price)
        for title, status, price in [("one", "draft", 2), ("two", "published", 3), ("three", "draft", 1)]
    ]


def titles(user, **arguments):
    listing = ok(user, "entity_list", type=ARTICLE, **arguments)
    assert listing["count"] == len(listing["items"])
    return [item["label"] for item in listing["items"]]


def before_the_list(step):
    """Return an admin class whose view first runs ``step``, which may answer in its place."""

    class Admin(admin.ModelAdmin):
        def changelist_view(self, request, extra_context=None):
            return step(self, request) or super().changelist_view(request, extra_context)

    return Admin


def deny(self, request):
    raise PermissionDenied


def turn_away(self, request):
    messages.error(request, "Closed for stocktaking.")
    return HttpResponseRedirect("/")


def add_default(self, request):
    if "status__exact" not in request.GET:
        force(self, request)


def force(self, request):
    request.GET = request.GET.copy()
    request.GET["status__exact"] = "draft"


def redirect_to_default(self, request):
    return None if request.GET else HttpResponseRedirect("?status__exact=draft")


class Stage(admin.SimpleListFilter):
    title, parameter_name = "Stage", "stage"

    def lookups(self, request, model_admin):
        return [("all", "Everything"), ("live", "On the site")]

    def queryset(self, request, queryset):
        return {"all": queryset, "live": queryset.filter(status="published")}.get(
            self.value(), queryset.filter(status="draft")
        )


@pytest.mark.parametrize(("step", "said"), [(deny, "does not let you list"), (turn_away, "Closed for stocktaking.")])
def test_a_list_that_the_admin_refuses_is_refused(root, articles, administer, step, said):
    administer(Article, before_the_list(step))
    assert said in refused("access", root, "entity_list", type=ARTICLE).message
    refused("access", root, "entity_list", type=ARTICLE, search="one")
    refused("access", root, "entity_update_many", type=ARTICLE, all=True, values={"title": "New"})
    assert ok(root, "entity_load", type=ARTICLE, id=str(articles[0].pk))["values"]["title"] == "one"


def test_a_refusal_after_djangos_own_view_holds_and_a_summary_of_no_rows_fails_nothing(root, articles, administer):
    def changelist_view(self, request):
        response = admin.ModelAdmin.changelist_view(self, request)
        if request.user.last_name == "Barred":
            raise PermissionDenied
        response.context_data["cheapest"] = response.context_data["cl"].queryset.earliest("price")
        return response

    administer(Article, changelist_view=changelist_view)
    assert len(titles(root)) == 3
    root.last_name = "Barred"
    root.save()
    refused("access", root, "entity_list", type=ARTICLE)


def test_a_refused_list_adds_no_column_and_fails_no_other_call(root, articles, administer):
    administer(Article, before_the_list(deny), fields=["title", "author"], list_display=["price"])
    assert "columns" not in ok(root, "entity_describe", type=ARTICLE)
    assert ok(root, "entity_load", entity=f"{ARTICLE}:{articles[0].pk}")["values"].keys() == {"title", "author"}
    assert ok(root, "entity_list", type="blog.author")["count"] == 1
    refused("input", root, "entity_list", type="blog.author", filters={"articles__title": "one"})


def test_a_page_that_is_no_list_is_refused_with_its_link(root, articles, administer):
    administer(Article, before_the_list(lambda self, request: HttpResponse("A chart")))
    outcome = run(root, "entity_list", type=ARTICLE)
    assert not outcome.ok
    assert "a person must use it" in outcome.message


def test_a_list_that_leads_to_one_form_has_that_row(root, articles, administer):
    administer(Article, before_the_list(lambda self, request: HttpResponseRedirect(f"{articles[1].pk}/change/")))
    assert titles(root) == ["two"]


@pytest.mark.parametrize(
    "options",
    [{"list_filter": [Stage]}, {"base": before_the_list(add_default)}, {"base": before_the_list(redirect_to_default)}],
    ids=["filter", "query string", "redirect"],
)
def test_a_default_filter_holds_for_the_list_and_not_for_the_change_page(root, articles, administer, options):
    administer(Article, **options)
    assert titles(root) == ["one", "three"]
    assert titles(root, filters={"price__gte": 2}) == ["one"]
    assert "default filter" in " ".join(run(root, "entity_list", type=ARTICLE).hints)
    assert ok(root, "entity_update_many", type=ARTICLE, all=True, values={"notes": "Seen"})["matched"] == 2
    assert fresh(articles[1]).notes == ""
    assert ok(root, "entity_load", type=ARTICLE, id=str(articles[1].pk))["values"]["title"] == "two"


@pytest.mark.parametrize(("step", "found"), [(add_default, ["two"]), (redirect_to_default, ["two"]), (force, [])])
def test_a_filter_replaces_a_default_on_its_field_where_a_person_could(root, articles, administer, step, found):
    administer(Article, before_the_list(step))
    assert titles(root, filters={"status": "published"}) == found


def test_a_list_filter_is_described_and_takes_its_choices(root, articles, administer):
    administer(Article, list_filter=[Stage])
    [described] = ok(root, "entity_describe", type=ARTICLE)["filters"]
    assert (described["name"], [choice["value"] for choice in described["choices"]]) == ("stage", ["all", "live"])
    assert titles(root, filters={"stage": "On the site"}) == ["two"]
    assert titles(root, filters={"stage": "all", "price__gte": 2}) == ["one", "two"]
    assert "live" in refused("input", root, "entity_list", type=ARTICLE, filters={"stage": "lave"}).message
    nested = {"not": {"stage": "live"}}
    assert "outside and, or" in refused("input", root, "entity_list", type=ARTICLE, filters=nested).message
    assert ok(root, "entity_update_many", type=ARTICLE, filters={"stage": "live"}, values={"notes": "x"})["count"] == 1


def test_the_default_of_a_fields_own_filter_is_replaced_by_its_parameter(root, articles, administer):
    class Drafts(admin.ChoicesFieldListFilter):
        def queryset(self, request, queryset):
            return super().queryset(request, queryset) if self.used_parameters else queryset.filter(status="draft")

    administer(Article, list_filter=[("status", Drafts)])
    assert titles(root) == ["one", "three"]
    assert "status__exact" in " ".join(run(root, "entity_list", type=ARTICLE, filters={"status": "published"}).hints)
    assert titles(root, filters={"status__exact": "published"}) == ["two"]


def test_a_filter_that_joins_to_many_rows_lists_each_once(root, articles, administer):
    articles[0].tags.set([Tag.objects.create(name=name) for name in ("a1", "a2")])
    tagged = type("Tagged", (Stage,), {"queryset": lambda self, request, rows: rows.filter(tags__name__contains="a")})
    administer(Article, list_filter=[tagged])
    assert titles(root) == ["one"]


def test_a_change_list_class_chooses_the_rows_and_their_order(root, articles, administer):
    class Cheap(ChangeList):
        def get_queryset(self, request, exclude_parameters=None):
            return super().get_queryset(request, exclude_parameters).filter(price__lt=3).order_by("price")

    administer(Article, get_changelist=lambda self, request: Cheap)
    assert titles(root) == ["three", "one"]


def test_the_change_lists_own_counts_rows_and_sidebar_are_not_read(root, articles, administer):
    def queries():
        titles(root)
        with captured_queries() as captured:
            titles(root)
        return len([query for query in captured if "blog_" in query["sql"]])

    administer(Article)
    plain = queries()
    administer(
        Article, before_the_list(add_default), list_filter=[Stage, "author", "tags"], date_hierarchy="updated_at"
    )
    assert queries() == plain


class ByPrice(admin.ModelAdmin):
    search_fields = ["title"]

    def get_search_results(self, request, queryset, search_term):
        found, repeats = super().get_search_results(request, queryset, search_term)
        return found | Article.objects.filter(price=search_term) if search_term.isdigit() else found, repeats


def test_the_admins_own_search_finds_its_rows_among_those_listed(root, articles, administer):
    administer(Article, ByPrice, list_filter=[Stage])
    assert [titles(root, search=text) for text in ("2", "thr", "3")] == [["one"], ["three"], []]


def test_the_admins_own_search_does_not_look_in_what_expose_hides(root, articles, administer):
    administer(Article, ByPrice, only=["title"])
    assert [titles(root, search=text) for text in ("2", "thr")] == [[], ["three"]]


def test_a_search_looks_in_rows_that_are_not_exposed(root, articles, administer):
    for title in ("Almanac 1", "Almanac 2"):
        articles[1].sources.create(title=title, url="https://example.com/")
    administer(Article, search_fields=["sources__title"])
    assert titles(root, search="almanac") == ["two"]
    administer(Article, search_fields=["sources__title"], inlines=[inline(Source, fields=["url"])])
    assert titles(root, search="almanac") == []


def test_the_admins_ordering_comes_before_that_of_its_queryset(root, articles, administer):
    administer(Article, ordering=["status"], get_queryset=lambda self, request: Article.objects.order_by("price"))
    assert titles(root) == ["three", "one", "two"]


def test_a_column_sorts_by_its_field_and_the_cursor_does_not_tell_the_value(root, administer):
    for key, budget in enumerate([7002, 7003, 7001]):
        Case.objects.create(pk=key + 1, title=f"Case {key + 1}", budget=budget)
    size = admin.display(ordering="budget")(lambda self, case: "large")
    administer(Case, fields=["title"], list_display=["title", "size"], size=size)
    first = ok(root, "entity_list", type="vault.case", limit=1)
    rest = ok(root, "entity_list", type="vault.case", cursor=first["cursor"])
    assert [item["label"] for item in first["items"] + rest["items"]] == ["Case 3", "Case 1", "Case 2"]
    assert b"7001" not in signing.b64_decode(first["cursor"].partition(":")[0].encode())
    assert ok(root, "entity_list", type="vault.case", order=["-size"])["items"][0]["label"] == "Case 2"

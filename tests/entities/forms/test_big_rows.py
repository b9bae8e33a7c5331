"""A row with many inline rows or members is saved with little work, and ends up as it would with all of them posted."""

import json
from contextlib import contextmanager
from pprint import pformat
from unittest.mock import patch

import pytest
from django import forms
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Model
from django.db.models.signals import m2m_changed, post_save
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from blog.models import Article, Author, Image, Source, Tag
from handrail.entities.policies import inline_access
from handrail.models import Edit
from tests.entities.admins import inline, save, unsaved
from tests.entities.writes.test_bulk_saves import SENT, STORED, mostly, queries_of, said, some_of
from tests.wire import exposed, ok, ref, run
from tests.zoo.feeds import Delivery, Feed, Mill

Links = Article.tags.through
quickly = settings(max_examples=20, phases=[Phase.generate], suppress_health_check=list(HealthCheck))


@pytest.fixture
def story(db):
    return Article.objects.create(title="Owls", slug="owls", body="Hoot.", author=Author.objects.create(name="Ann"))


@contextmanager
def hearing(signal, sender, hear):
    signal.connect(hear, sender=sender)
    try:
        yield
    finally:
        signal.disconnect(hear, sender=sender)


def with_tags(story, count, spare=2):
    """Give the story this many tags, and return those and then the spare ones."""
    Tag.objects.all().delete()
    tags = Tag.objects.bulk_create(Tag(pk=n + 1, name=f"Tag {n}") for n in range(count + spare))
    Links.objects.bulk_create(Links(article=story, tag=tag) for tag in tags[:count])
    return tags


def work_of(action):
    """Return how many queries an action makes, and how many model instances and forms it builds."""
    with (
        patch.object(Model, "from_db", classmethod(counted(Model.from_db.__func__, built := []))),
        patch.object(forms.BaseForm, "order_fields", counted(forms.BaseForm.order_fields, made := [])),
        # The counting itself is no code of the site's.
        patch("handrail.entities.policies.overrides.is_patched", lambda *args: False),
        patch("handrail.entities.policies.site_code.is_patched", lambda *args: False),
    ):
        return queries_of(action), len(built), len(made)


def counted(function, calls):
    return lambda *args, **kwargs: calls.append(1) or function(*args, **kwargs)


def both_ways(tell):
    """Fail unless a story gives the same where two rows count as many, and where no number does."""
    results = []
    for many in (1, 10**6):
        with transaction.atomic(), patch.object(inline_access, "MANY", many):
            results.append([*tell(), tables()])
            transaction.set_rollback(True)
    assert pformat(results[0]).splitlines() == pformat(results[1]).splitlines()


def tables():
    feeds = [{**row, "created": 0, "updated": 0} for row in Feed.objects.order_by("pk").values()]
    edits = [(edit.verb, edit.irreversible, json.loads(edit.data)) for edit in Edit.objects.order_by("pk")]
    for of_inline in (change for *_, data in edits for change in data["changes"].values()):
        of_inline.pop("seals", None)  # One is of the time at which the row was added.
    return (
        feeds,
        list(Mill.objects.order_by("pk").values()),
        sorted(Feed.resellers.through.objects.values_list("feed", "mill")),
        list(Article.objects.order_by("pk").values("title", "slug", "hero")),
        sorted(Links.objects.values_list("tag")),
        list(LogEntry.objects.order_by("pk").values_list("object_repr", "change_message")),
        edits,
    )


def saved_and_undone(user, entity, values):
    outcome = run(user, "entity_save", entity=entity, values=values)
    if outcome.ok:
        outcome.outputs.pop("entity")
    yield said(outcome), tables()
    if outcome.ok and outcome.outputs["saved"]:
        yield said(run(user, "entity_undo", change=outcome.outputs["change"]))


class OwnFormset(forms.BaseInlineFormSet):
    def clean(self):
        super().clean()
        if sum(getattr(form, "cleaned_data", {}).get("stock") or 0 for form in self.forms) > 120:
            raise ValidationError("The mill cannot hold so much.")


FEED_FIELDS = ["code", "name", "barcode", "kind", "shelf", "price", "stock", "notes", "contact", "resellers"]
FEED_VALUES = some_of({name: values for name, values in SENT.items() if name in FEED_FIELDS})
FEED_CHANGES = st.fixed_dictionaries(
    {},
    optional={
        "change": st.dictionaries(st.sampled_from("abc"), FEED_VALUES, min_size=1, max_size=2),
        "add": FEED_VALUES.map(lambda values: [{"code": "n", "name": "New"} | values]),
        "remove": st.just(["d"]),
    },
)


@pytest.mark.parametrize("options", [{}, {"formset": OwnFormset}], ids=["plain", "own formset"])
def test_inline_rows_end_up_as_if_each_were_validated_alone(administer, root, options):
    administer(Mill, inlines=[inline(Feed, fields=FEED_FIELDS, **options)])

    @quickly
    @given(st.lists(STORED, min_size=4, max_size=4), FEED_CHANGES, st.booleans())
    def check(rows, feeds, is_valid):
        def tell():
            mill = Mill.objects.create(pk=1, name="Old")
            for shelf, (code, drawn) in enumerate(zip("abcd", rows, strict=True)):
                values = {"name": "Oats", "stock": 30} if is_valid else drawn
                Feed.objects.create(**values | {"code": code, "barcode": f"bar-{code}", "shelf": shelf, "mill_id": 1})
            Feed.objects.get(pk="a").resellers.add(mill)
            yield from saved_and_undone(root, "zoo.mill:1", {"name": "New", "feed_set": feeds})

        both_ways(tell)

    check()


class OwnChoices(forms.ModelForm):
    """Offers the first article fewer images than the others, and refuses the third image to most."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        if self.instance.pk == 1:
            self.fields["hero"].queryset = Image.objects.exclude(pk=1)

    def clean_hero(self):
        if (hero := self.cleaned_data["hero"]) and hero.title == "No. 3" and self.instance.pk != 4:
            raise ValidationError("Not this one.")
        return hero


def test_the_relations_of_inline_rows_are_as_if_each_were_looked_up_alone(administer, root):
    administer(Author, inlines=[inline(Article, fields=["slug", "hero"], form=OwnChoices)])
    heroes = mostly([1, 2, None], 3, 3)
    values = some_of({"hero": heroes, "slug": st.sampled_from(["a1", "a4", "new"])})

    @quickly
    @given(st.lists(heroes, min_size=4, max_size=4), st.dictionaries(st.sampled_from("1234"), values, max_size=2))
    def check(stored, change):
        def tell():
            Author.objects.create(pk=1, name="Ann")
            Image.objects.bulk_create(Image(pk=key, title=f"No. {key}") for key in (1, 2, 3))
            rows = (Article(pk=key, author_id=1, slug=f"a{key}", hero_id=hero) for key, hero in enumerate(stored, 1))
            Article.objects.bulk_create(rows)
            yield from saved_and_undone(root, "blog.author:1", {"name": "Bea", "articles": {"change": change}})

        both_ways(tell)

    check()


def offering_some(self, db_field, request, **kwargs):
    kwargs |= {"queryset": Tag.objects.exclude(pk__in=[1, 2]), "required": True}
    return admin.ModelAdmin.formfield_for_manytomany(self, db_field, request, **kwargs)


@pytest.mark.parametrize("options", [{}, {"formfield_for_manytomany": offering_some}], ids=["plain", "fewer choices"])
def test_members_and_their_signals_are_as_if_all_were_posted(administer, root, story, options):
    administer(Article, **options)
    some = st.lists(st.integers(1, 7).map(str), max_size=3, unique=True)

    @quickly
    @given(mostly([5], 0, 2, 3), st.fixed_dictionaries({}, optional={"add": some, "remove": some}), st.booleans())
    def check(count, tags, is_heard):
        def tell():
            def hear(action, pk_set, instance, **kwargs):
                heard.append((action, sorted(pk_set), sorted(instance.tags.values_list("pk"))))

            heard = []
            with_tags(story, count, 7 - count)
            with hearing(m2m_changed, Links if is_heard else Mill, hear):
                yield from saved_and_undone(root, ref(story), {"title": "Bats", "tags": tags})
            yield heard

        both_ways(tell)

    check()


def test_the_work_for_one_member_does_not_grow_with_the_members(root, story):
    def work(count):
        tags, replies = with_tags(story, count), []
        with patch("handrail.entities.fields.rows.id_of", counted(inline_access.id_of, ids := [])):
            yield work_of(lambda: replies.append(save(root, story, tags={"add": [ref(tags[-1])]})))
            yield work_of(lambda: ok(root, "entity_undo", change=replies[0]["change"]))
            yield work_of(lambda: save(root, story, tags={"remove": [ref(tags[0])]}))
            yield work_of(lambda: save(root, story, title=f"{count} owls"))
        yield len(ids)
        assert {*story.tags.all()} == {*tags[1:count]}

    list(work(20))
    assert list(work(300)) == list(work(30))


def sources(story, count):
    story.sources.all().delete()
    rows = (Source(article=story, title=f"No. {n}", url="https://example.org/") for n in range(count))
    Source.objects.bulk_create(rows)
    return str(story.sources.order_by("pk")[3].pk)


def test_untouched_inline_rows_get_no_query_and_no_form(root, story):
    def work(count):
        key, replies = sources(story, count), []
        for action in (
            lambda: ok(root, "entity_load", entity=ref(story)),
            lambda: save(root, story, title=f"{count} owls"),
            lambda: replies.append(save(root, story, sources={"change": {key: {"title": "Changed"}}})),
            lambda: ok(root, "entity_undo", change=replies[0]["change"]),
        ):
            queries, _, made = work_of(action)
            yield queries, made

    list(work(25))
    assert list(work(200)) == list(work(30))


def test_the_sites_formset_sees_every_row_without_a_query_for_each(administer, root):
    class Counting(forms.BaseInlineFormSet):
        def clean(self):
            super().clean()
            seen[:] = [(form.cleaned_data["id"], form.instance) for form in self.initial_forms]

    def queries(count):
        Delivery.objects.all().delete()
        Delivery.objects.bulk_create(Delivery(mill=mill, notes="Oats") for _ in range(count))
        change = {str(Delivery.objects.order_by("pk")[0].pk): {"sacks": 2}}
        total = queries_of(lambda: save(root, mill, delivery_set={"change": change}))
        assert [(stored.sacks, row.sacks) for stored, row in seen] == [(1, 2)] + [(1, 1)] * (count - 1)
        return total

    mill, seen = Mill.objects.create(name="Old"), []
    administer(Mill, inlines=[inline(Delivery, formset=Counting)])
    queries(12)
    assert queries(40) == queries(12)


def test_relations_and_constraints_of_untouched_rows_take_no_query_each(administer, root):
    def queries(count):
        Article.objects.all().delete()
        images = Image.objects.bulk_create(Image(pk=count * 100 + n, title="Owl") for n in range(count))
        Article.objects.bulk_create(Article(author=author, slug=f"a{each.pk}", hero=each) for each in images)
        return queries_of(lambda: save(root, author, name=f"Ann {count}"))

    author = Author.objects.create(name="Ann")
    administer(Author, inlines=[inline(Article, fields=["slug", "hero"], form=type("Own", (forms.ModelForm,), {}))])
    queries(11)
    assert queries(40) == queries(12)


def test_an_untouched_row_that_is_not_valid_still_stops_the_save(root, story):
    key = sources(story, 30)
    Source.objects.filter(pk=key).update(url="nowhere")
    assert [each.location for each in unsaved(root, story, title="Bats").errors] == [f"sources.change.{key}.url"]


@pytest.mark.parametrize(
    "count_posted",
    [
        lambda data: len(data.getlist("tags")),
        lambda data: int(data.get("sources-TOTAL_FORMS", 0)),
        lambda data: len(dict(data.copy()).get("tags", ())),
        lambda data: data.urlencode().count("&tags="),
    ],
)
def test_a_hook_that_reads_the_posted_data_gets_all_of_it(administer, root, story, count_posted):
    def get_readonly_fields(self, request, obj=None):
        if request.method == "POST" and count_posted(request.POST) != 30:
            raise PermissionDenied
        return []

    administer(Article, inlines=[inline(Source)], get_readonly_fields=get_readonly_fields)
    sources(story, 30)
    with_tags(story, 30)
    assert save(root, story, title="Bats")["saved"]


def test_a_rule_of_the_form_field_sees_all_the_members(administer, root, story):
    def at_most_thirty(members):
        if len(members) > 30:
            raise ValidationError("Too many.")

    def formfield_for_manytomany(self, db_field, request, **kwargs):
        return db_field.formfield(validators=[at_most_thirty])

    administer(Article, formfield_for_manytomany=formfield_for_manytomany)
    assert "Too many." in unsaved(root, story, tags={"add": [ref(with_tags(story, 30)[-1])]}).message


def test_the_admin_still_resets_members_that_the_models_code_adds(root, story):
    tags = with_tags(story, 30)
    with hearing(post_save, Article, lambda instance, **kwargs: instance.tags.add(tags[-1])):
        save(root, story, title="Bats")
    assert story.tags.count() == 30


def test_the_history_has_the_members_that_a_receiver_changes(root, story):
    def hear(action, instance, **kwargs):
        if action == "post_add":
            Links.objects.filter(tag=tags[0]).delete()

    tags = with_tags(story, 30)
    with hearing(m2m_changed, Links, hear):
        reply = save(root, story, tags={"add": [ref(tags[-1])]})
    assert "tags" in reply["adjusted"]
    ok(root, "entity_undo", change=reply["change"])
    assert {*story.tags.all()} == {*tags[:30]}


def test_an_approval_rule_sees_all_the_members(root, story):
    tags = with_tags(story, 30)
    with exposed(Article, write=True, approval=lambda ctx, write: len(write.values["tags"]) > 31):
        assert save(root, story, tags={"add": [ref(tags[-1])]})["saved"]
        assert "approval_url" in save(root, story, tags={"add": [ref(tags[-2])]})

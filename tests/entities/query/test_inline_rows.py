"""Filters, columns and totals follow an inline whose model is not exposed, as far as its parents' pages show it."""

import pytest
from django import forms
from django.contrib import admin

from tests.entities.admins import inline, staff
from tests.queries import captured_queries
from tests.wire import ok, ref, refused
from tests.zoo.models import Animal, Aviary, Enclosure, Keeper, Sign

ENCLOSURE = "zoo.enclosure"
LEGS = {"legs": {"sum": "animals__legs"}, "animals": {"count": "animals"}}


@pytest.fixture
def pens(db):
    made = [Enclosure.objects.create(name=name, locked=name == "vault") for name in ("barn", "vault", "empty")]
    for pen, name, legs in [(0, "hen", 2), (0, "cow", 4), (0, "ant", 6), (1, "hen", 2), (1, "crab", 10)]:
        Animal.objects.create(enclosure=made[pen], name=name, legs=legs)
    return made


def animals(**attributes):
    return inline(Animal, **{"fields": ("name", "legs")} | attributes)


def groups(user, kind=ENCLOSURE, **arguments):
    return ok(user, "entity_aggregate", type=kind, **{"totals": LEGS} | arguments)["groups"]


def names(user, **filters):
    return sorted(item["label"] for item in ok(user, "entity_list", type=ENCLOSURE, filters=filters)["items"])


def no_ants(self, request):
    return Animal.objects.exclude(name="ant")


def by_address(self, request):
    is_vault = Enclosure.objects.filter(pk=request.resolver_match.kwargs.get("object_id"), locked=True).exists()
    return Animal.objects.filter(name="hen") if is_vault else Animal.objects.all()


class FewLegs(forms.BaseInlineFormSet):
    def get_queryset(self):
        return super().get_queryset().filter(legs__lt=6)


class MaskingForm(forms.ModelForm):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        if self.instance.name == "crab":
            self.fields["legs"].widget = forms.HiddenInput()


def is_open(row):
    return row is None or not row.locked


ADMINS = {
    "plain": {"inlines": [animals()]},
    "the inline's queryset": {"inlines": [animals(get_queryset=no_ants)]},
    "a queryset by the address": {"inlines": [animals(get_queryset=by_address)]},
    "the formset's queryset": {"inlines": [animals(formset=FewLegs)]},
    "two inlines": {"inlines": [animals(formset=FewLegs), animals(get_queryset=no_ants)]},
    "inlines by row": {"get_inlines": lambda self, request, obj: [animals()] if is_open(obj) else []},
    "fields by row": {
        "inlines": [animals(get_fields=lambda self, request, obj=None: ["name", "legs"] if is_open(obj) else ["name"])]
    },
    "hidden parents": {"inlines": [animals()], "get_queryset": lambda *_: Enclosure.objects.filter(locked=False)},
    "parents asked one by one": {
        "inlines": [animals()],
        "has_view_or_change_permission": lambda self, request, obj=None: is_open(obj),
    },
}


@pytest.mark.parametrize("name", ADMINS)
def test_queries_say_what_the_loaded_pages_do(administer, root, pens, name):
    administer(Enclosure, fields=("name",), **ADMINS[name])
    shown = {}
    for item in ok(root, "entity_list", type=ENCLOSURE, fields=["animals__name", "animals__legs"])["items"]:
        values = ok(root, "entity_load", entity=item["ref"])["values"]
        rows = {int(row["id"]): row for key in values if key.startswith("animals") for row in values[key]}
        shown[item["label"]] = rows = [rows[key] for key in sorted(rows)]
        assert item["values"] == {f"animals__{key}": [row.get(key) for row in rows] for key in ("name", "legs")}
    every = [row for rows in shown.values() for row in rows]
    assert groups(root) == [{"legs": sum(row.get("legs", 0) for row in every), "animals": len(every)}]
    for legs in (2, 6, 10):
        having = sorted(pen for pen, rows in shown.items() if any(row.get("legs") == legs for row in rows))
        assert names(root, animals__legs=legs) == having
    assert names(root, animals__isnull=True) == sorted(pen for pen, rows in shown.items() if not rows)


def test_a_value_that_one_rows_form_hides_is_not_added(administer, root, pens):
    administer(Enclosure, fields=("name",), inlines=[animals(form=MaskingForm)])
    assert groups(root) == [{"legs": 14, "animals": 5}]
    assert names(root, animals__legs=10) == []


def test_a_filter_on_the_rows_narrows_their_totals_and_inside_and_it_chooses_parents(administer, root, pens):
    administer(Enclosure, fields=("name",), inlines=[animals()])
    assert groups(root, filters={"animals__name": "hen"}) == [{"legs": 4, "animals": 2}]
    assert groups(root, filters={"and": [{"animals__name": "cow"}]}) == [{"legs": 12, "animals": 3}]
    assert groups(root, filters={"not": {"animals__name": "cow"}}) == [{"legs": 12, "animals": 2}]


def test_a_filter_on_members_narrows_their_groups(administer, root, pens):
    administer(Keeper)
    administer(Enclosure, fields=("name",), inlines=[animals(fields=("name", "legs", "feeders"))])
    ann, bob = (Keeper.objects.create(code=code) for code in ("ann", "bob"))
    Animal.objects.get(name="cow").feeders.set([ann, bob])
    for filters in ({"animals__feeders": ref(ann)}, {"animals__feeders__code": "ann"}):
        assert groups(root, filters=filters, group_by=["animals__feeders__code"]) == [
            {"animals__feeders__code": "ann", "legs": 4, "animals": 1}
        ]


def test_the_database_does_the_work_for_a_plain_inline(administer, root, pens, settings):
    settings.HANDRAIL = {"MAX_LIST_LENGTH": 2}
    administer(Enclosure, fields=("name",), inlines=[animals(has_add_permission=lambda *_: False)])
    groups(root)  # The first call also sorts the fields of the form's class.
    with captured_queries() as few:
        groups(root)
    Animal.objects.create(enclosure=pens[2], name="fly", legs=6)
    with captured_queries() as more:
        assert groups(root) == [{"legs": 30, "animals": 6}]
    assert len(more) <= len(few)


def test_narrowing_the_parents_brings_a_question_within_the_limit(administer, root, pens, settings):
    settings.HANDRAIL = {"MAX_LIST_LENGTH": 2}
    administer(Enclosure, fields=("name",), inlines=[animals(form=MaskingForm)])
    question = {"type": ENCLOSURE, "totals": LEGS, "filters": {"animals__legs__gt": 1}}
    assert "Narrow the filters" in refused("input", root, "entity_aggregate", **question).message
    assert groups(root, filters={"animals__legs__gt": 1, "name": "vault"}) == [{"legs": 2, "animals": 1}]


def test_what_no_page_shows_is_no_field(administer, root, pens):
    administer(Enclosure, fields=("name",), inlines=[animals(fields=("name",))])
    assert "no field" in refused("input", root, "entity_aggregate", type=ENCLOSURE, totals=LEGS).message
    for user in (staff("view_enclosure"), staff("change_enclosure", "add_animal")):
        refused("input", user, "entity_list", type=ENCLOSURE, filters={"animals__name": "hen"})
    assert names(staff("view_enclosure", "view_animal"), animals__name="crab") == ["vault"]
    administer(Enclosure, only=["name"], fields=("name",), inlines=[animals()])
    assert "no field" in refused("input", root, "entity_list", type=ENCLOSURE, fields=["animals__name"]).message


def test_a_proxy_has_its_own_rows_lines_and_a_single_inline_is_one_value(administer, root, pens):
    site = administer(Enclosure, get_queryset=lambda *_: Enclosure.objects.filter(locked=False))
    inlines = [animals(), inline(Sign, admin.StackedInline)]
    administer(Aviary, site=site, inlines=inlines, get_queryset=lambda *_: Aviary.objects.filter(locked=True))
    Sign.objects.create(enclosure=pens[1], text="Keep out")
    assert groups(root, "zoo.aviary", group_by=["sign__text"]) == [{"sign__text": "Keep out", "legs": 12, "animals": 2}]
    [item] = ok(root, "entity_list", type="zoo.aviary", fields=["sign__text"], filters={"animals__legs": 10})["items"]
    assert item["values"] == {"sign__text": "Keep out"}


def test_an_empty_table_has_an_empty_total_and_describes_the_relation(administer, root):
    administer(Enclosure, fields=("name",), inlines=[animals()])
    assert groups(root) == [{"legs": None, "animals": 0}]
    assert {"name": "animals", "to": "zoo.animal", "many": True} in ok(root, "entity_describe", type=ENCLOSURE)[
        "relations"
    ]

"""Relations: many-to-many deltas, and rows that the form does not offer."""

import pytest
from django import forms

from tests.entities.admins import changes_of, draft, fresh, new, save, unsaved, value_of
from tests.wire import ok, ref
from tests.zoo.models import Enclosure, Keeper


@pytest.fixture
def keepers(db):
    return [Keeper.objects.create(code=code) for code in "abcd"]


@pytest.fixture
def pen(keepers):
    pen = Enclosure.objects.create(name="Pen")
    pen.keepers.set(keepers[:2])
    return pen


def codes(pen):
    return "".join(sorted(pen.keepers.values_list("code", flat=True)))


def hiding(code, **options):
    class Form(forms.ModelForm):
        keepers = forms.ModelMultipleChoiceField(Keeper.objects.exclude(code=code), **options)
        warden = forms.ModelChoiceField(Keeper.objects.exclude(code=code), **options)

    return Form


@pytest.mark.parametrize(
    "widget",
    [
        {},
        {"raw_id_fields": ["keepers"]},
        {"filter_horizontal": ["keepers"]},
        {"form": hiding("", required=False, to_field_name="code")},
    ],
)
def test_deltas_add_up_and_leave_a_colleagues_members_alone(root, administer, pen, keepers, widget):
    administer(Enclosure, **widget)
    a, b, c, d = keepers
    handle = draft(root, pen, keepers={"add": ref(c), "remove": [a.pk, str(b.pk)]}, warden=ref(d))
    draft(root, handle, keepers={"add": [{"ref": ref(b), "label": "Keeper b"}]})
    assert [link["ref"] for link in value_of(root, handle, "keepers")] == [ref(b), ref(c)]
    pen.keepers.add(d)
    save(root, handle)
    assert (codes(pen), fresh(pen).warden) == ("bcd", d)


def test_a_delta_that_undoes_itself_is_no_change(root, administer, pen, keepers):
    administer(Enclosure)
    handle = draft(root, pen, keepers={"add": [keepers[2].pk, keepers[0].pk]})
    assert changes_of(root, draft(root, handle, keepers={"remove": [keepers[2].pk]})) == []


def test_a_whole_list_conflicts_with_a_colleagues_change_until_it_is_set_again(root, administer, pen, keepers):
    administer(Enclosure)
    handle = draft(root, pen, keepers=[keepers[2].pk])
    pen.keepers.add(keepers[3])
    [problem] = unsaved(root, handle).errors
    assert {side: len(links) for side, links in problem.data.items()} == {"old": 2, "theirs": 3, "ours": 1}
    save(root, handle, keepers=[keepers[2].pk])
    assert codes(pen) == "c"


@pytest.mark.parametrize("required", [True, False])
def test_a_member_that_the_form_does_not_offer_is_not_shown_and_stays(root, administer, pen, keepers, required):
    administer(Enclosure, form=hiding("a", required=required))
    assert [link["label"] for link in value_of(root, pen, "keepers")] == ["Keeper b"]
    save(root, pen, warden=keepers[1].pk)
    save(root, pen, keepers={"remove": [keepers[0].pk]})
    assert codes(pen) == "ab"
    save(root, pen, keepers=[keepers[2].pk])
    assert codes(pen) == "ac"
    assert "not a choice" in unsaved(root, pen, keepers={"add": [keepers[0].pk]}).message


def test_a_relation_that_the_form_no_longer_offers_is_kept_when_untouched(root, administer, pen, keepers):
    administer(Enclosure, form=hiding("a", required=False))
    Enclosure.objects.update(warden=keepers[0])
    save(root, pen, name="Yard")
    assert fresh(pen).warden == keepers[0]


def test_a_choice_that_is_withdrawn_before_the_save_stops_it(root, administer, pen, keepers):
    administer(Enclosure, form=hiding("gone", required=False))
    handles = [draft(root, pen, keepers={"add": [keepers[2].pk]}), draft(root, pen, warden=keepers[2].pk)]
    Keeper.objects.filter(code="c").update(code="gone")
    for handle in handles:
        assert "valid choice" in unsaved(root, handle).message
    assert (codes(pen), fresh(pen).warden) == ("ab", None)


def test_relations_behind_plain_choice_fields(root, administer, pen, keepers):
    choices = [(keeper.pk, keeper.code) for keeper in keepers[:3]]

    class Form(forms.ModelForm):
        keepers = forms.MultipleChoiceField(choices=choices)

        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.initial["keepers"] = [keeper.pk for keeper in self.initial.get("keepers", ())]

    administer(Enclosure, form=Form)
    unsaved(root, pen, keepers={"add": [keepers[3].pk]})
    save(root, pen, keepers={"add": [keepers[2].pk]})
    assert codes(pen) == "abc"


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"append": [1]}, "append"),
        ([0], "not a choice"),
        (["zoo.enclosure:1"], "takes a zoo.keeper"),
        ([None], "not a"),
    ],
)
def test_a_wrong_member_is_refused(root, administer, pen, value, words):
    administer(Enclosure)
    assert words in unsaved(root, pen, keepers=value).message
    assert codes(pen) == "ab"


@pytest.mark.parametrize(("sent", "after"), [(None, "a"), ("list", "b"), ("empty", ""), ("add", "ab"), ("remove", "")])
def test_a_new_row_starts_from_the_forms_initial_members(root, administer, keepers, sent, after):
    a, b = keepers[:2]
    administer(Enclosure, get_changeform_initial_data=lambda self, request: {"keepers": [a.pk]})
    values = {"list": [b.pk], "empty": [], "add": {"add": [b.pk]}, "remove": {"remove": [a.pk]}}
    handle = new(root, Enclosure, name="Pen", **({"keepers": values[sent]} if sent else {}))
    assert "".join(link["label"][-1] for link in value_of(root, handle, "keepers")) == after
    save(root, handle)
    assert codes(Enclosure.objects.get()) == after


def test_many_members_are_paged_and_their_diff_is_only_the_difference(root, administer, pen, keepers):
    administer(Enclosure)
    pen.keepers.add(*Keeper.objects.bulk_create(Keeper(code=f"n{n}") for n in range(150)))
    page = ok(root, "field_get_value", entity=ref(pen), field="keepers", offset=100)
    assert (len(page["value"]), page["total"], page["next_offset"]) == (52, 152, None)
    assert changes_of(root, draft(root, pen, keepers={"add": [keepers[2].pk]})) == [
        {"field": "keepers", "added": [{"ref": ref(keepers[2]), "label": "Keeper c"}], "removed": []}
    ]
    shown = ok(root, "entity_load", type="zoo.enclosure", id=pen.pk)["values"]["keepers"]
    unsaved(root, pen, keepers=shown)


def test_an_id_may_be_written_as_a_whole_float(root, administer, pen, keepers):
    administer(Enclosure)
    save(root, pen, keepers=[float(keepers[2].pk), f"{keepers[3].pk}.0"])
    unsaved(root, pen, keepers=[keepers[0].pk + 0.5])
    assert codes(pen) == "cd"


def test_a_relation_that_the_model_no_longer_allows_is_kept_when_untouched(root, administer, pen, keepers, monkeypatch):
    monkeypatch.setattr(Enclosure._meta.get_field("warden").remote_field, "limit_choices_to", {"code": "b"})
    administer(Enclosure)
    Enclosure.objects.update(warden=keepers[0])
    save(root, pen, name="Yard")
    unsaved(root, pen, warden=keepers[2].pk)
    assert fresh(pen).warden == keepers[0]


def test_choices_may_follow_another_field(root, administer, keepers):
    class WardenByName(forms.ModelForm):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.fields["warden"].queryset = Keeper.objects.filter(code=self.data.get("name", self.instance.name))

    administer(Enclosure, form=WardenByName)
    handle = save(root, new(root, Enclosure, name="a", warden=keepers[0].pk))["entity"]
    assert "not a choice" in unsaved(root, handle, warden=keepers[1].pk).message
    save(root, handle, name="b", warden=keepers[1].pk)
    assert Enclosure.objects.get().warden == keepers[1]

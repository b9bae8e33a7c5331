"""A mask never replaces a secret, a secret never moves to another item, and named values are secrets too."""

import pytest
from django import forms

from tests.entities.admins import fresh, save, unsaved, value_of
from tests.vault.models import Case
from tests.wire import ok, refused, run
from tests.zoo.models import Specimen

MASK = "(secret)"
HEADERS = [
    [{"name": "Accept", "value": "*"}, {"name": "Authorization", "value": "hush"}],
    [{"Key": "Accept", "Value": "*"}, {"Key": "X-Api-Key", "Value": "hush"}],
    [["Accept", "*"], ["Authorization", "hush"]],
]


def test_a_secret_reads_as_a_mask_whether_or_not_it_is_set(root, administer):
    administer(Case, fields=["title", "portal_password"])
    for pk, password in enumerate(("hush", ""), 1):
        assert value_of(root, Case.objects.create(pk=pk, portal_password=password), "portal_password") == MASK


@pytest.mark.parametrize("widget", [forms.TextInput, forms.PasswordInput])
def test_a_mask_is_not_stored_over_a_secret_column(root, administer, widget):
    form = forms.modelform_factory(Case, fields=["title", "portal_password"], widgets={"portal_password": widget})
    administer(Case, form=form)
    case = Case.objects.create(title="A", portal_password="hush")
    for mask in (MASK, "(set)", "(hidden)"):
        assert "leave this field out" in unsaved(root, case, portal_password=mask).message
    assert fresh(case).portal_password == "hush"


def test_items_that_may_have_been_moved_or_renumbered_are_refused(root):
    specimen = Specimen.objects.create(json=[{"rank": 1, "token": "first"}, {"rank": 2, "token": "second"}])
    for ranks in ((2, 3), (0, 1), (3,)):
        unsaved(root, specimen, json=[{"rank": rank, "token": MASK} for rank in ranks])
    save(root, specimen, json=[{"rank": 0, "token": "new"}, {"rank": 1, "token": MASK}, {"rank": 5, "token": MASK}])
    assert [item["token"] for item in fresh(specimen).json] == ["new", "first", "second"]


@pytest.mark.parametrize("headers", HEADERS)
def test_a_named_value_in_a_list_is_masked_and_kept(root, headers):
    specimen = Specimen.objects.create(json={"headers": headers})
    assert "hush" not in str(ok(root, "entity_list", type="zoo.specimen"))
    shown = value_of(root, specimen, "json")["headers"]
    assert shown[0] == headers[0]
    save(root, specimen, json={"headers": shown[::-1]})
    assert fresh(specimen).json == {"headers": headers[::-1]}


@pytest.mark.parametrize("headers", HEADERS)
def test_a_named_value_has_no_say_in_a_filter(root, headers):
    Specimen.objects.create(json={"headers": headers})
    for path in ("", "__1", "__1__1", "__1__value", "__1__Value"):
        outcome = run(root, "entity_list", type="zoo.specimen", filters={f"json__headers{path}__icontains": "hush"})
        assert not outcome.ok or outcome.outputs["count"] == 0
    refused("input", root, "entity_list", type="zoo.specimen", filters={"json__headers__1": headers[1]})

"""Rows of an admin with rules for each row, inlines or hooks are checked together, with the result of one at a time."""

from contextlib import nullcontext
from pprint import pformat

import pytest
from django.contrib import admin
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models.signals import post_init
from django.forms import ModelForm
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.entities.admins import inline
from tests.entities.writes.test_bulk_saves import (
    EDITS,
    MILLS,
    STORED,
    fill,
    imports,
    mostly,
    receiver,
    said,
    tables,
)
from tests.queries import captured_queries
from tests.wire import ok, refused, run
from tests.zoo.feeds import Delivery, Feed, Mill

Stock = admin.ModelAdmin
quickly = settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
hooked = []


def save_model(self, request, obj, form, change):
    hooked.append(obj.pk)
    obj.save()


def locking_seed(self, request, obj=None):
    return ["double_stock", "updated", *(["stock", "name", "price"] if obj and obj.kind == "seed" else [])]


def locking_at_a_quota(self, request, obj=None):
    is_full = Feed.objects.filter(stock=50).count() >= 2
    return ["double_stock", "updated", *(["stock", "name", "price", "notes"] if is_full else [])]


def refusing(is_refused):
    def change_view(self, request, object_id, *args, **kwargs):
        if is_refused(request, object_id):
            raise PermissionDenied
        return Stock.change_view(self, request, object_id, *args, **kwargs)

    return {"change_view": change_view}


class OwnRule(ModelForm):
    def clean(self):
        if self.instance.pk == "d" and "stock" in self.changed_data:
            raise ValidationError("Not this one.")
        return super().clean()


ADMINS = {
    "fields by row": {"get_readonly_fields": locking_seed},
    "rights by row": {"has_change_permission": lambda self, request, obj=None: obj is None or obj.stock != 7},
    "a rule that earlier rows alter": {"get_readonly_fields": locking_at_a_quota},
    "a hook": {"save_model": save_model},
    "a hook and a rule that earlier rows alter": {"save_model": save_model, "get_readonly_fields": locking_at_a_quota},
    "a view that refuses a post": refusing(lambda request, key: request.method == "POST" and key == "d"),
    "a view that refuses a page": refusing(lambda request, key: request.method == "GET" and key == "d"),
    "a view that reads the data": refusing(lambda request, key: key == "d" and request.POST.get("stock") == "50"),
    "a form's rule and no hook": {"form": OwnRule},
}


def both_ways(model, story):
    """Fail unless a story gives the same where each row goes through its own form twice."""
    results = []
    for code in (nullcontext(), receiver(post_init, model)):
        hooked.clear()
        with transaction.atomic(), code:
            results.append(pformat([*story(), hooked]).splitlines())
            transaction.set_rollback(True)
    assert results[0] == results[1]


@pytest.mark.parametrize("options", ADMINS.values(), ids=ADMINS)
def test_a_batch_gives_what_each_rows_own_view_gives(administer, root, options):
    Mill.objects.bulk_create(Mill(pk=key, name=f"Mill {key}") for key in MILLS)
    is_hooked = "change_view" in options
    site = administer(
        Feed,
        **{"readonly_fields": ["double_stock", "updated"]}
        | options
        | ({"save_model": save_model} if is_hooked else {}),
    )
    administer(Mill, site=site)
    usual = st.just(("entity_update_many", {"all": True, "values": {"stock": 50}}))
    valid = st.fixed_dictionaries({"name": st.just("Oats"), "mill_id": st.just(1), "stock": mostly([1], *[7] * 4)})
    kinds = st.builds(lambda row, kind: row | {"kind": kind}, valid, mostly(["hay"], *["seed"] * 4))

    @quickly
    @given(st.lists(kinds | STORED, min_size=4, max_size=4), usual | EDITS | imports(), mostly([False], *[True] * 6))
    def check(rows, call, dry_run):
        def story():
            fill(rows)
            outcome = run(root, call[0], type="zoo.feed", dry_run=dry_run, **call[1])
            yield said(outcome), tables()
            if outcome.ok and outcome.outputs["saved"]:
                yield said(run(root, "entity_undo", change=outcome.outputs["change"])), tables()

        both_ways(Feed, story)

    check()


def mills(count, notes="Oats"):
    Delivery.objects.all().delete()
    Mill.objects.all().delete()
    rows = Mill.objects.bulk_create(Mill(pk=key, name=f"Mill {key}") for key in range(1, count + 1))
    Delivery.objects.bulk_create(Delivery(mill=row, notes=notes) for row in rows for _ in range(2))


def rename(user, call=ok, **options):
    return call(
        user, "entity_update_many", type="zoo.mill", all=True, values={"name": {"find": "M", "replace": "H"}}, **options
    )


@pytest.mark.parametrize("options", [{}, {"save_model": save_model}], ids=["no hook", "a hook"])
@pytest.mark.parametrize("fault", [lambda rows: rows.update(notes=""), lambda rows: rows.first().delete()])
def test_an_inline_that_is_not_valid_stops_the_batch_before_any_hook(administer, root, options, fault):
    administer(Mill, inlines=[inline(Delivery, fields=["notes"], min_num=2)], **options)
    mills(4)
    hooked.clear()
    fault(Delivery.objects.filter(mill=4))
    failure = rename(root, lambda *args, **kwargs: refused("input", *args, **kwargs))
    assert "In zoo.mill:4" in failure.message
    assert not any([hooked, failure.hooks_ran, Mill.objects.filter(name__startswith="H")])


@pytest.mark.parametrize(
    ("options", "dry_run"),
    [
        ({"get_exclude": lambda self, request, obj=None: []}, False),
        ({"save_model": save_model, **refusing(lambda request, key: False)}, True),
    ],
    ids=["a save with no hook", "a check before hooks"],
)
def test_the_queries_do_not_grow_with_the_rows(administer, root, options, dry_run):
    def count_for(count):
        mills(count)
        with captured_queries() as queries:
            assert rename(root, dry_run=dry_run)["count"] == count
        return sum("SAVEPOINT" not in query["sql"] for query in queries)

    administer(Mill, inlines=[inline(Delivery, fields=["notes"])], **options)
    count_for(4)
    assert count_for(20) == count_for(5)


def test_rows_that_no_hook_sees_are_validated_once(administer, root):
    class Counting(ModelForm):
        def clean(self):
            checked.append(self.instance.pk)

    checked = []
    administer(Mill, form=Counting)
    mills(3)
    rename(root)
    assert checked == [1, 2, 3]

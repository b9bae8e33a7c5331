"""A site with its own user model. tests/entities/policies/test_other_sites.py runs this file."""

import datetime

import pytest
from django import forms
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.admin import UserAdmin
from django.contrib.postgres.forms import SplitArrayField
from django.db import connection

from tests.entities.admins import administer, changes_of, draft, fresh, new, save, unsaved  # noqa: F401
from tests.sites.club.models import Board, Member
from tests.wire import ok, refused

on_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL has arrays")
pytestmark = pytest.mark.usefixtures("_admins")


class MemberAdmin(UserAdmin):
    fieldsets = [(None, {"fields": ["email", "password", "is_staff", "last_login"]})]
    add_fieldsets = [(None, {"fields": ["email", "usable_password", "password1", "password2"]})]
    ordering = search_fields = ["email"]


@pytest.fixture
def _admins(administer):  # noqa: F811
    administer(Member, MemberAdmin)


@pytest.fixture
def chair(db):
    return Member.objects.create(email="chair@example.org", is_staff=True, password="md5$salt$MARKER")


def test_a_member_adds_and_edits_another(chair):
    handle = save(chair, new(chair, Member, email="ann@example.org"), password1="secret", password2="secret")["entity"]
    save(chair, draft(chair, handle, last_login="2027-01-31 09:30"))
    ann = Member.objects.get(email="ann@example.org")
    assert ann.check_password("secret")
    assert ann.last_login == datetime.datetime(2027, 1, 31, 9, 30)  # noqa: DTZ001
    assert {entry.user for entry in LogEntry.objects.all()} == {chair}
    refused("access", ann, "entity_diff", entity=handle)


@pytest.mark.parametrize("base", [MemberAdmin, admin.ModelAdmin])
def test_the_hash_is_neither_shown_nor_written_whatever_the_admin(chair, administer, base):  # noqa: F811
    administer(Member, base)
    assert "MARKER" not in str(ok(chair, "entity_load", type="club.member", id=str(chair.pk)))
    unsaved(chair, chair, password="md5$x$y")
    save(chair, chair, email="head@example.org")
    assert fresh(chair).password == chair.password


@on_postgresql
def test_arrays_keep_their_items_whole(chair, administer):  # noqa: F811
    administer(Board)
    board = Board.objects.create(words=[" a, b "], days=[], grid=[[1, 2], [3, 4]])
    save(chair, board, name="Notices")
    assert Board.objects.values_list("words", "days", "grid").get() == ([" a, b "], [], [[1, 2], [3, 4]])
    handle = draft(chair, board, words=["c, d", "e"], days="2027-01-31", grid="[[5], [6]]")
    assert {"field": "days", "old": [], "new": ["2027-01-31"]} in changes_of(chair, handle)
    save(chair, handle)
    assert Board.objects.values_list("words", "days", "grid").get() == (
        ["c, d", "e"],
        [datetime.date(2027, 1, 31)],
        [[5], [6]],
    )
    for wrong in ({"words": ["x" * 11]}, {"days": ["soon"]}, {"words": [{"a": 1}]}, {"grid": [[1], [2, 3]]}):
        unsaved(chair, board, **wrong)
    save(chair, board, words=[])
    assert fresh(board).words == []


@on_postgresql
def test_an_array_with_an_input_for_each_item(chair, administer):  # noqa: F811
    words = SplitArrayField(forms.CharField(required=False), size=3, remove_trailing_nulls=True)
    administer(Board, form=type("Form", (forms.ModelForm,), {"words": words}))
    board = Board.objects.create(words=["a"])
    save(chair, board, name="Notices")
    assert fresh(board).words == ["a"]
    save(chair, board, words=["b", "c"])
    assert fresh(board).words == ["b", "c"]
    unsaved(chair, board, words=["a", "b", "c", "d"])

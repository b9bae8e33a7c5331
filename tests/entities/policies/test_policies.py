"""Policies other than the admin's, and the pages that document them."""

import re

import pytest
from django.contrib import admin
from django.core import checks

from blog.models import Source
from handrail import entities
from tests import docs
from tests.entities.fields.test_keys import Open
from tests.servers import ROOT
from tests.wire import exposed
from tests.zoo.models import Crate


def test_the_guide(editor, contributor, article, editors_article):
    with exposed(Source):
        entities.unexpose(Source)
        people = {"editor": editor, "contributor": contributor}
        docs.run("docs/how-to/policy.md", article=article, editors_article=editors_article, **people)


def test_the_reference_lists_every_method_of_a_policy():
    listed = re.findall(r"^\| `(\w+)\(", (ROOT / "docs/reference/policies.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(
        name for name, value in vars(entities.Policy).items() if callable(value) and name[0] != "_"
    )


class WithItsOwnForm(Open):
    def form(self, ctx, row, fields):
        return super().form(ctx, row, fields)


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({"site": admin.AdminSite("empty")}, ["handrail.E003"]),
        ({"policy": Open, "fields": ["nme"]}, ["handrail.E004"]),
        ({"policy": Open, "fields": ["name", "species"]}, []),
        ({"policy": WithItsOwnForm, "fields": ["name", "reason"]}, []),
    ],
)
def test_a_wrong_exposure_is_a_system_check(options, found):
    with exposed(Crate, **options):
        assert [message.id for message in checks.run_checks(tags=["handrail"]) if message.obj is Crate] == found

"""What ``entity_export`` writes, ``entity_import`` reads as the same rows."""

import json

import pytest
from django.db import transaction
from hypothesis import given
from hypothesis import strategies as st

from blog.models import Article
from tests.entities.admins import fresh
from tests.entities.fields.test_field_types import rows, shared_database
from tests.entities.imports.files import ARTICLE, SPECIMEN, counts, imported
from tests.exports import exported
from tests.vault.exposures import vault_exposed
from tests.vault.models import Region, Slot
from tests.zoo.models import Enclosure, Keeper, Reef, Sign, Species, Specimen

pytestmark = pytest.mark.parametrize("format", ["csv", "xlsx", "json"])
AWKWARD = ["=1+1", "'=1", "+44 20", "-", "@a", "007", "#N/A", "a;b", 'a,"b"', "_x000D_", '="7"', "1,234", "null", "[1]"]


@pytest.fixture(autouse=True)
def _site_url(settings):
    settings.HANDRAIL = {"SITE_URL": "http://testserver"}


def table(user, type, format, **arguments):
    content = exported(user, type=type, format=format, **arguments)
    return json.loads(content) if format == "json" else content


@shared_database
@given(values=rows, code=st.sampled_from(AWKWARD))
def test_every_field_type_imports_again_unchanged(root, format, values, code):
    with transaction.atomic():
        keepers = [Keeper.objects.create(code=each) for each in (code, "K2")]
        Specimen.objects.create(**values, keeper=keepers[0]).friends.set(keepers)
        Specimen.objects.create(char=code)
        outputs = imported(root, SPECIMEN, table(root, SPECIMEN, format))
        assert (counts(outputs), outputs["saved"]) == ((0, 0, 2), False)
        transaction.set_rollback(True)


@shared_database
@given(values=rows, text=st.sampled_from(AWKWARD))
def test_an_export_brings_back_the_values_of_a_row_that_was_emptied(root, format, values, text):
    # The form strips texts and refuses a file's name, so those are not put back as they were.
    values = {**values, "char": text, "nullable_char": None, "text": f"{text}\n{text}", "file": "", "binary": None}
    # Its JSON input takes an empty value for null, and decodes a text.
    values["json"] = {"value": values["json"]}
    with transaction.atomic():
        keepers = [Keeper.objects.create(code=each) for each in (text, "K2")]
        row = Specimen.objects.create(**values, keeper=keepers[0])
        row.friends.set(keepers)
        before, file = Specimen.objects.values().get(), table(root, SPECIMEN, format)
        Specimen(pk=row.pk).save()
        row.friends.clear()
        assert counts(imported(root, SPECIMEN, file)) == (0, 1, 0)
        assert (Specimen.objects.values().get(), {*row.friends.all()}) == (before, {*keepers})
        transaction.set_rollback(True)


def test_read_only_and_related_columns_import_again_after_the_row_has_been_saved(contributor, article, format):
    whole = table(contributor, ARTICLE, format)
    chosen = table(contributor, ARTICLE, format, fields=["price", "author__name", "tags__name"])
    for file in (whole, chosen):
        assert counts(imported(contributor, ARTICLE, file)) == (0, 0, 1)
        Article.objects.update(price=9)
        assert counts(imported(contributor, ARTICLE, file)) == (0, 1, 0)
        assert fresh(article).price == article.price


def test_every_kind_of_primary_key_imports_again(root, administer, format):
    made = [
        Species.objects.create(id="007", name="Macaw"),
        Sign.objects.create(enclosure=Enclosure.objects.create(name="Pond")),
        Reef.objects.create(name="Coral"),
    ]
    for row in made:
        administer(type(row))
    with vault_exposed():
        for row in (*made, Slot.objects.create(region=Region.objects.create(name="North"), day="2027-01-31")):
            label = row._meta.label_lower
            assert counts(imported(root, label, table(root, label, format))) == (0, 0, 1)

"""A relation may name a row that another line of the same import adds."""

from django.forms import IntegerField, ModelForm

from tests.entities.imports.files import counts
from tests.vault.models import Case
from tests.wire import ok


class NumberedForm(ModelForm):
    """The model's own ids are all the same."""

    number = IntegerField(required=False)

    def clean(self):
        if self.instance._state.adding:
            self.instance.pk = self.cleaned_data["number"]


def test_a_stored_row_and_a_new_one_lead_to_a_later_line_and_a_dry_run_shows_it(administer, root):
    administer(Case, form=NumberedForm, fields=("title", "parent", "number"))
    Case.objects.create(title="Old")
    rows = [
        {"title": "Old", "parent": "Middle"},
        {"title": "Middle", "parent": "Top", "number": 1},
        {"title": "Top", "number": 2},
    ]
    arguments = {"type": "vault.case", "rows": rows, "key": ["title"], "create": True}
    tried = ok(root, "entity_import", **arguments, dry_run=True)
    assert (counts(tried), Case.objects.count()) == ((2, 1, 0), 1)
    assert [change["new"] for change in tried["sample"][2]["changes"]] == [{"ref": None, "label": "Middle"}]
    assert counts(ok(root, "entity_import", **arguments)) == (2, 1, 0)
    assert dict(Case.objects.values_list("title", "parent__title")) == {"Old": "Middle", "Middle": "Top", "Top": None}

"""The refusal of a related row leads to a right one, and never to a stranger's."""

import pytest
from django.contrib.auth.models import User

from blog.models import Tag
from tests.entities.admins import staff, unsaved
from tests.vault.exposures import vault_exposed
from tests.vault.models import Case
from tests.wire import ref


@pytest.mark.parametrize("sent", ["customer42", "anna", "joanne", "bob@example.org"])
def test_an_unknown_user_gets_no_suggestion(root, editor, sent):
    for name in ("customer41", "joanna", "jimbob@example.org"):
        User.objects.create_user(name)
    assert "Did you mean" not in unsaved(root, editor.author, user=sent).message


def test_a_users_own_name_leads_to_that_user_alone(root, editor):
    _, anna = User.objects.create_user("joanna"), User.objects.create_user("anna")
    assert f'Did you mean "{ref(anna)}" for "anna"?' in unsaved(root, editor.author, user="Anna").message


def test_a_code_that_is_nearly_right_is_another_rows(editor, article):
    Tag.objects.create(name="issue-2041")
    assert "Did you mean" not in unsaved(editor, article, tags=["issue-2042"]).message


def test_a_choice_of_other_rows_is_refused_without_pointing_to_the_list_that_has_it(db):
    clerk, case = staff("add_case", "change_case"), Case.objects.create(pk=1, title="Ferry")
    with vault_exposed():
        message = unsaved(clerk, case, parent=ref(case)).message
        assert "does not offer it for this one" in message
        assert "field_choices" not in message
        assert "field_choices" in unsaved(clerk, case, parent="vault.case:777").message

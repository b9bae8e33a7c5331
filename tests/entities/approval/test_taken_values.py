"""A proposal shows that one of its unique values has been taken, before anyone tries to approve it."""

import pytest

from blog.models import Tag
from tests.entities.admins import new, save
from tests.wire import exposed, ok

TAKEN = "Name has been taken by another row"


@pytest.fixture(autouse=True)
def _reviewed(client, root):
    client.force_login(root)
    with exposed(Tag, write=True, delete=True, approval=True):
        yield


@pytest.mark.parametrize("is_new", [True, False])
def test_the_page_says_so_until_the_value_is_free_again(client, editor, is_new):
    row = new(editor, Tag) if is_new else Tag.objects.create(name="old")
    url = save(editor, row, name="wanted")["approval_url"]
    assert TAKEN not in client.get(url).text
    rival = Tag.objects.create(name="wanted")
    assert TAKEN in client.get(url).text
    rival.delete()
    assert TAKEN not in client.get(url).text


def test_a_value_that_the_proposal_itself_frees_is_not_taken(client, editor):
    first, second = Tag.objects.create(name="a"), Tag.objects.create(name="b")
    with exposed(Tag, write=True):
        changes = [save(editor, row, name=name)["change"] for row, name in [(first, "c"), (second, "a")]]
    url = ok(editor, "entity_undo", changes=changes)["approval_url"]
    assert TAKEN not in client.get(url).text
    client.post(url, {"decision": "approve"})
    assert sorted(Tag.objects.filter(pk__in=[first.pk, second.pk]).values_list("name", flat=True)) == ["a", "b"]

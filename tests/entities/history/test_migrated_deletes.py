"""What is kept of a delete follows the site's migrations, or the undo refuses."""

import pytest

from tests.entities.history.test_migrated_models import KEY, RENAMES, TEXT, shelf, undo  # noqa: F401 - a fixture
from tests.wire import ok, refused

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_delete_is_undone_after_renames_and_after_fields_have_come_and_gone(shelf, root):  # noqa: F811
    shelf.migrate(f"CreateModel('Genre', [{KEY}])", "AddField('book', 'genres', models.ManyToManyField('shelf.Genre'))")
    book = shelf.parent.objects.create(title="First", blurb="Gone", code=3)
    book.page_set.create(text="Once")
    book.genres.create()
    change = ok(root, "entity_delete", entity=shelf.ref)["change"]
    shelf.migrate(
        *RENAMES,
        "RenameField('volume', 'genres', 'kinds')",
        "RemoveField('volume', 'blurb')",
        f"AddField('volume', 'blurb', {TEXT})",
        "AddField('leaf', 'size', models.IntegerField(default=5))",
    )
    restored = undo(root, change)["change"]
    volume = shelf.parent.objects.get(pk=book.pk, token=book.token)
    assert (volume.name, volume.number, volume.blurb, volume.kinds.count()) == ("First", 3, "", 1)
    assert list(volume.leaf_set.values_list("words", "size")) == [("Once", 5)]
    shelf.migrate("RenameField('leaf', 'words', 'lines')")
    undo(root, restored)
    assert not shelf.parent.objects.exists()


@pytest.mark.parametrize(
    "operation",
    [
        "AlterField('book', 'code', models.CharField(max_length=9))",
        "AddField('book', 'rank', models.IntegerField(default=1), preserve_default=False)",
    ],
)
def test_rows_that_no_longer_fit_are_refused(shelf, root, operation):  # noqa: F811
    shelf.parent.objects.create(title="First")
    change = ok(root, "entity_delete", entity=shelf.ref)["change"]
    shelf.migrate(operation)
    assert "no longer fit" in refused("input", root, "entity_undo", change=change).message

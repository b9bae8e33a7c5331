"""What MariaDB does differently: it ignores letter case, limits the size of a statement, and keeps snapshots."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, connections

from blog.models import Article
from handrail import ANY_USER, Context, HandleStore, InputError, tokens, tool
from tests.entities.conftest import _exposures, root  # noqa: F401 - fixtures
from tests.wire import ok, ref, refused
from tests.zoo.models import Specimen

on_mariadb = pytest.mark.skipif(connection.vendor != "mysql", reason="Only MariaDB does this")


def test_a_token_or_handle_in_another_letter_case_is_unknown(editor):
    secret, store = tokens.issue(editor)[1], HandleStore(editor)
    for other in (tokens.PREFIX + secret.removeprefix(tokens.PREFIX).swapcase(), f"{secret} "):
        with pytest.raises(tokens.InvalidToken):
            tokens.verify(other)
    assert "handle:" + store.store(1).removeprefix("handle:").upper() not in store


@on_mariadb
def test_what_is_too_large_for_one_statement_is_refused_and_the_connection_survives(editor, article):
    with connection.cursor() as cursor:
        cursor.execute("SELECT @@max_allowed_packet")
        [limit] = cursor.fetchone()
    store, fitting = HandleStore(editor), random.Random(0).randbytes(limit * 9 // 10)
    handle = store.store(fitting)
    for write in (lambda: store.store(b"x" * limit), lambda: store.update(handle, b"\0" * (limit // 2))):
        with pytest.raises(InputError, match="max_allowed_packet"):
            write()
    assert store.resolve(handle) == fitting

    # The history holds both texts.
    Article.objects.update(body="a" * (limit // 2))
    failure = refused("input", editor, "entity_save", entity=ref(article), values={"body": "b" * (limit // 2)})
    assert "max_allowed_packet" in failure.message
    assert Article.objects.get().body.startswith("a")


@on_mariadb
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("level", [None, "repeatable read"])
def test_a_save_builds_on_what_was_committed_after_its_call_began(editor, article, monkeypatch, level):
    def colleague():
        Article.objects.update(price=5)
        connections.close_all()

    @tool(permission=ANY_USER, operation="write")
    def raise_late(ctx: Context) -> None:
        """Read, let a colleague write, and then save."""
        Article.objects.count()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(colleague).result()
        ctx.call("entity_save", {"entity": ref(article), "values": {"price": {"add": 1}}}, invoker=ctx.invoker)

    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "isolation_level", level)
    connection.close()
    try:
        ok(editor, raise_late)
    finally:
        connection.close()
    assert Article.objects.get().price == 6


@on_mariadb
def test_a_value_that_the_column_refuses_is_the_callers_to_mend(root):  # noqa: F811
    specimen, values = Specimen.objects.create(binary=b""), {"uuid": "b9ee69dd-791c-a41a-3b89-ff1ea18fd0ab"}
    assert "cannot hold" in refused("input", root, "entity_save", entity=ref(specimen), values=values).message

"""Does one job through the admin's rendered pages and through the tools, from the same rows, and compares the two.

To test another package, add it to requirements-packages.txt and the settings, and write a module in ``demo`` with its
models, its admin, ``entities.expose()`` and ``CASES``. test_same_as_admin.py then runs each step of each case.
"""

from datetime import datetime

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission, User
from django.core.cache import cache
from django.db import connection, transaction
from django.db.models import QuerySet
from django.test import TestCase
from django.utils import timezone

from tests.packages.pages import Pages, Refused, as_text
from tests.wire import run


class BrokenCase(Exception):
    """The admin's pages did not do what the test expects of them, so the fault is the test's."""


class Tools:
    """The steps of ``Pages``, through the tools."""

    def __init__(self, case, user):
        self.case, self.user, self.type = case, user, case.model._meta.label_lower

    def ref(self, row=None):
        return f"{self.type}:{row or self.case.row}"

    def call(self, tool, /, **arguments):
        """Return the outputs, or raise ``Refused``. A crash is not a refusal."""
        # Each call loads the user anew, as a request does.
        outcome = run(User.objects.get(pk=self.user.pk), tool, **arguments)
        if outcome.ok:
            return outcome.outputs
        assert outcome.category != "runtime", f"{tool} crashed: {outcome.message}"
        raise Refused(f"{tool}: {outcome.message}")

    def list(self, **arguments):
        items = self.call("entity_list", type=self.type, **arguments)["items"]
        return [int(as_text(item["ref"])) for item in items]

    def search(self, text):
        return self.list(search=text)

    def values(self, row=None):
        return self.call("entity_load", type=self.type, id=str(row or self.case.row))["values"]

    def load(self):
        values = self.values()
        return dict(_flattened(self.call("entity_describe", entity=self.ref())["fields"], values))

    def add(self, values):
        return self.call("entity_save", entity=self.call("entity_new", type=self.type, values=values)["entity"])

    def change(self, values, row=None):
        return self.call("entity_save", entity=self.ref(row), values=values)

    def delete(self):
        return self.call("entity_delete", entity=self.ref())

    def refusal(self, tool, /, **arguments):
        """Return the message of a call that must be refused."""
        with pytest.raises(Refused) as refusal:
            self.call(tool, **arguments)
        return str(refusal.value)

    def undo(self, receipt):
        assert receipt["can_undo"], receipt.get("why_not")
        return self.call("entity_undo", change=receipt["change"])

    def actions(self):
        return [action["name"] for action in self.call("entity_describe", entity=self.ref())["actions"]]

    def act(self, action):
        return self.call("entity_action", action=action, entities=[self.ref()])


def _flattened(fields, values, path=""):
    """Yield what a load shows, in the form of ``Pages.load``."""
    described = {field["name"]: field for field in fields}
    for name in described.keys() | values.keys() - {"id"}:
        about = described.get(name, {"type": None, "writable": False})
        if about["type"] == "inline":
            rows = values.get(name, [])
            yield path + name, ("inline", [str(row["id"]) for row in rows])
            for row in rows:
                yield from _flattened(about["fields"], row, f"{path}{name}.{row['id']}.")
        else:
            value = as_text(values[name]) if name in values else "(no value is given)"
            yield path + name, ("writable" if about["writable"] else "read-only", value)


class Comparison:
    """A case's starting rows, and a member of staff who has every model permission but is not a superuser."""

    def __init__(self, case):
        cache.clear()
        self.case, self.began = case, timezone.now()
        self.user = User.objects.create_user("clerk", is_staff=True)
        self.user.user_permissions.set(Permission.objects.filter(content_type__app_label=case.model._meta.app_label))
        if case.rows:
            case.rows(self.user)
        else:
            for name in ("First", "Second"):
                case.model.objects.create(name=name)
        self.pages, self.tools = Pages(case, self.user), Tools(case, self.user)

    def change(self, values, *, typed=None, refused=False, **page):
        """Assert that a change leaves the same tables either way. ``typed`` is for a page that takes other values."""
        self.same(
            lambda pages: pages.change(typed or values, **page),
            lambda tools: tools.change(values),
            writes=not refused,
            refused=refused,
        )

    def step(self, name):
        """Assert that one of ``STEPS`` shows the same and leaves the same tables either way."""
        arguments = [getattr(self.case, name)] if name in ("search", "add", "change") else []
        writes, refused = name in ("add", "change", "delete"), name in self.case.refuses
        expected, shown = self.same(
            lambda pages: getattr(pages, name)(*arguments),
            lambda tools: getattr(tools, name)(*arguments),
            writes=writes and not refused,
            refused=refused,
        )
        if refused or writes:
            return
        if not expected:
            raise BrokenCase("The page shows nothing.")
        if name == "load":
            expected = {key: value for key, value in expected.items() if key not in self.case.hidden}
            for ours, theirs in self.case.stands_for.items():
                shown.pop(ours, None)
                expected = {key: value for key, value in expected.items() if key in shown or key not in theirs}
            assert sorted(shown.items()) == sorted(expected.items())
        else:
            assert sorted(shown) == sorted(expected)

    def same(self, on_pages, with_tools, *, writes=True, refused=False):
        """Assert that two functions are both accepted or both refused, and leave the same tables.

        Each is rolled back. Return what each returned.
        """
        try:
            expected, their_writes = self._attempt(on_pages, self.pages)
        except Exception as error:
            raise BrokenCase("The pages failed.") from error
        if isinstance(expected, Refused) != refused or bool(their_writes) != writes:
            raise BrokenCase(f"The pages answered {expected!r} and wrote {their_writes}.")
        result, our_writes = self._attempt(with_tools, self.tools)
        assert isinstance(result, Refused) == refused, f"The admin answers {expected!r}, the tools {result!r}"
        assert our_writes == their_writes
        return expected, result

    def _attempt(self, job, means):
        """Return the job's result or refusal, and for each table the rows that it lost and gained."""
        with transaction.atomic():
            before = self.tables()
            with TestCase.captureOnCommitCallbacks(execute=True):
                try:
                    result = job(means)
                except Refused as refusal:
                    result = refusal
            connection.check_constraints()
            after = self.tables()
            transaction.set_rollback(True)
        cache.clear()
        return result, {
            table: {
                "lost": [row for row in before[table] if row not in rows],
                "gained": [self._timeless(row, before[table]) for row in rows if row not in before[table]],
            }
            for table, rows in after.items()
            if rows != before[table]
        }

    def _timeless(self, row, earlier):
        """Replace each time stamp that this attempt has made by "now"."""
        old, now = [value for other in earlier for value in other.values()], timezone.now()
        return {
            column: "now" if isinstance(value, datetime) and self.began <= value <= now and value not in old else value
            for column, value in row.items()
        }

    def tables(self):
        """Return the rows of every table but Handrail's own and the sessions. Encrypted columns are decrypted."""
        models = {model._meta.db_table: model._meta.concrete_model for model in apps.get_models(True)}
        tables = {}
        for table in connection.introspection.table_names():
            if not table.startswith("handrail_") and table != "django_session":
                names = [column.attname for column in models[table]._meta.local_concrete_fields]
                names = [name for name in names if f"{table}.{name}" not in self.case.ignore]
                # A plain queryset, since a package's manager may hide rows or rename columns.
                tables[table] = list(QuerySet(models[table]).order_by("pk").values(*names))
        return tables

"""Reading whole tables, to compare a site before and after, or to look for a value."""

from django.apps import apps

from handrail.entities.drafts.formats import data_of
from handrail.entities.drafts.remains import Remains
from handrail.models import Edit


def content():
    """Return every row of the test sites' tables, with every column."""
    models = [m for m in apps.get_models(include_auto_created=True) if m._meta.app_label in ("blog", "zoo", "vault")]
    rows = {model._meta.label: model._base_manager.order_by("pk").values() for model in models}
    return {label: text for label, found in rows.items() if (text := repr([*map(_comparable, found)])) != "[]"}


def _comparable(row):
    return {name: bytes(value) if isinstance(value, memoryview) else value for name, value in row.items()}


def holders_of(marker, *, decrypted=True):
    """Return the names of Handrail's tables that hold a text, in any column."""
    found = {
        model.__name__
        for model in apps.get_app_config("handrail").get_models()
        if marker in repr([*map(_comparable, model._base_manager.values())])
    }
    remains = [Remains.unpack(data_of(edit).remains) for edit in Edit.objects.all()] if decrypted else []
    return found | {"Edit"} if marker in repr(remains) else found

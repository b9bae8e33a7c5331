"""Admins and users that a test makes for itself."""

from itertools import count

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission, User

from tests.wire import exposed, ok, ref, refused

_numbers = count()


@pytest.fixture
def administer(request, db):
    """Expose a model through a ModelAdmin with these attributes, on a site of its own."""

    def administer(model, base=admin.ModelAdmin, *, site=None, only=None, **attributes):
        site = site or admin.AdminSite(f"site{next(_numbers)}")
        site.register(model, type("TestAdmin", (base,), attributes))
        exposure = exposed(model, write=True, site=site, fields=only)
        exposure.__enter__()
        request.addfinalizer(lambda: exposure.__exit__(None, None, None))
        return site

    return administer


def inline(model, base=admin.TabularInline, **attributes):
    return type("TestInline", (base,), {"model": model, "extra": 0, **attributes})


def staff(*codenames):
    user = User.objects.create_user(f"staff{next(_numbers)}", is_staff=True)
    permissions = Permission.objects.filter(codename__in=codenames)
    assert len(permissions) == len(codenames)
    user.user_permissions.set(permissions)
    return user


def without(user, codename):
    """Take a permission away, and return the user as the next request would load them."""
    user.user_permissions.remove(Permission.objects.get(codename=codename))
    return User.objects.get(pk=user.pk)


def name_of(row):
    return row if isinstance(row, str) else ref(row)


def save(user, row, /, **values):
    return ok(user, "entity_save", entity=name_of(row), values=values)


def unsaved(user, row, category="input", /, **values):
    return refused(category, user, "entity_save", entity=name_of(row), values=values)


def draft(user, row, /, **values):
    """Return a handle with these changes."""
    handle = name_of(row)
    for field, value in values.items():
        handle = ok(user, "field_set_value", entity=handle, field=field, value=value)["entity"]
    return handle


def new(user, model, /, **values):
    return ok(user, "entity_new", type=model._meta.label_lower, values=values)["entity"]


def value_of(user, row, field):
    return ok(user, "field_get_value", entity=name_of(row), field=field)["value"]


def changes_of(user, handle):
    return ok(user, "entity_diff", entity=handle)["changes"]


def fresh(row):
    return type(row)._base_manager.using(row._state.db).get(pk=row.pk)


def places(failure):
    return [problem.location for problem in failure.errors]

import sys
from io import StringIO

import django
from django.conf import settings
from django.core.management import call_command

APPS = ["django.contrib.auth", "django.contrib.contenttypes", "tests.mcp.members", "handrail"]


def main(name):
    settings.configure(
        INSTALLED_APPS=APPS,
        AUTH_USER_MODEL=f"members.{name}",
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        MIGRATION_MODULES={app.rpartition(".")[2]: None for app in APPS},
    )
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0)

    from django.contrib.auth import get_user_model
    from django.contrib.auth.models import Group, Permission

    from handrail import tokens
    from tests.mcp.members.models import Present

    model = get_user_model()
    user = model.objects.create(email="member@example.org", profile={"theme": "dark"})
    if name != "Plain":
        user.groups.add(group := Group.objects.create(name="Adders"))
        group.permissions.add(Permission.objects.get(codename="add_group"))
    call_command("handrail", "token", user.email, stdout=(printed := StringIO()))
    secret = printed.getvalue().strip()

    ours, usual = tokens.verify(secret).user, model.objects.get()
    assert all(getattr(ours, field.attname) == getattr(usual, field.attname) for field in model._meta.fields)
    print(type(ours).__name__, ours.has_perm("auth.add_group"), ours.has_perm("auth.delete_group"))
    Present.gone.append(user.email)
    try:
        tokens.verify(secret)
    except tokens.InvalidToken:
        print("gone")


main(sys.argv[1])

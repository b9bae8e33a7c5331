"""The shop's rows and users, and its WSGI application."""

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, Permission, User
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db.models import Sum
from django.urls import clear_url_caches, path

from benchmarks.shop import urls
from benchmarks.shop.models import Bundle, Category, Part, Product
from benchmarks.works import DESCRIPTION, PARTS, PRICE, ROWS, name_of


def create():
    """Fill an empty database. Return a user whose group has the shop's permissions, and one who has none."""
    call_command("migrate", "auth", verbosity=0)  # the shop has no migrations, and refers to users
    call_command("migrate", run_syncdb=True, verbosity=0)
    categories = [Category.objects.create(name=f"Category {number}") for number in range(10)]
    for model in (Product, Bundle):
        model.objects.bulk_create(
            model(pk=row, name=name_of(row), description=DESCRIPTION, price=PRICE, category=categories[row % 10])
            for row in range(1, ROWS + 1)
        )
    Part.objects.bulk_create(Part(bundle=bundle, name=name) for bundle in Bundle.objects.all() for name in PARTS)
    group = Group.objects.create(name="Shopkeepers")
    group.permissions.set(Permission.objects.filter(content_type__app_label="shop"))
    member = User.objects.create_user("member", is_staff=True)
    member.groups.add(group)
    return member, User.objects.create_user("outsider", is_staff=True)


def reset():
    for model in (Product, Bundle):
        model.objects.update(stock=0)
    LogEntry.objects.all().delete()


def updates():
    """Return how many updates since the reset reached the rows, and how many the admin's history."""
    stock = sum(model.objects.aggregate(total=Sum("stock"))["total"] for model in (Product, Bundle))
    return stock, LogEntry.objects.count()


def wsgi(urlpatterns):
    urls.urlpatterns = [path("admin/", admin.site.urls), *urlpatterns]
    clear_url_caches()
    return get_wsgi_application()

"""django-admin-mcp under WSGI. Its view is async, but ASGI would cost it a new thread and connection each request."""

from django.contrib import admin
from django.contrib.auth.models import Permission
from django.urls import include, path
from django_admin_mcp import MCPAdminMixin
from django_admin_mcp.models import MCPToken

from benchmarks import works
from benchmarks.shop.admin import BundleAdmin, ProductAdmin
from benchmarks.shop.models import Bundle, Product
from benchmarks.shop.site import wsgi
from benchmarks.works import Exchange, outputs, row_of, stock_of

admin.site.unregister([Product, Bundle])


@admin.register(Product)
class ExposedProductAdmin(MCPAdminMixin, ProductAdmin):
    mcp_expose = True


@admin.register(Bundle)
class ExposedBundleAdmin(MCPAdminMixin, BundleAdmin):
    mcp_expose = True


def application(work):
    return wsgi([path("mcp", include("django_admin_mcp.urls"))])


def issue_token(user):
    token = MCPToken.objects.create(name="benchmark", user=user)
    # Its faster way, by two queries, than through a group. The user's own permissions still cap the token's.
    token.permissions.set(Permission.objects.filter(content_type__app_label="shop"))
    return token.get_plaintext_token()


def exchanges(kind, suffix):
    def check_load(result, number):
        works.check_product(values := outputs(result), row_of(number))
        if suffix:
            works.check_parts(values["_inlines"]["part"])

    return {
        f"load{suffix}": Exchange(
            lambda number: (f"get_{kind}", {"id": row_of(number), "include_inlines": bool(suffix)}), check_load
        ),
        f"list{suffix}": Exchange(
            lambda number: (f"list_{kind}", {"limit": works.PAGE}),
            lambda result, number: works.check_page(outputs(result)["results"]),
        ),
        f"update{suffix}": Exchange(
            lambda number: (f"update_{kind}", {"id": row_of(number), "data": {"stock": stock_of(number) + 1}}),
            lambda result, number: works.require(outputs(result)["object"]["stock"] == stock_of(number) + 1, result),
        ),
    }


EXCHANGES = exchanges("product", "") | exchanges("bundle", "-custom")

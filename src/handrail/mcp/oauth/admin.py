"""The toolkit's token admins, which it loads by the names in its settings."""

from django.contrib.admin import ModelAdmin
from django.http import HttpRequest
from oauth2_provider import admin


class _GoesWithItsOwner(ModelAdmin):  # type: ignore[type-arg]
    """On its own pages a token is revoked, not deleted, so that its pair goes too.

    The toolkit refuses deletion everywhere, and so nobody could delete a user or a client that has ever logged in.
    """

    def has_delete_permission(self, request: HttpRequest, obj: object = None) -> bool:
        page = request.resolver_match and request.resolver_match.url_name
        if not page or page.startswith(f"{self.opts.app_label}_{self.opts.model_name}_"):
            return False
        return obj is not None and ModelAdmin.has_delete_permission(self, request, obj)


class AccessTokenAdmin(_GoesWithItsOwner, admin.AccessTokenAdmin):  # type: ignore[misc]
    pass


class RefreshTokenAdmin(_GoesWithItsOwner, admin.RefreshTokenAdmin):  # type: ignore[misc]
    pass

"""Handrail's own pages, as a part of Wagtail's admin."""

from django.conf import settings
from django.db.models import Model
from django.http import HttpRequest
from wagtail.log_actions import log

from handrail.views import OtherAdmin


class WagtailAdmin(OtherAdmin):
    """This also writes Wagtail's audit log."""

    def log_token(self, request: HttpRequest, token: Model) -> None:
        log(token, "wagtail.create", user=request.user)


admin = WagtailAdmin(
    "handrail_wagtail",
    login_url=getattr(settings, "WAGTAILADMIN_LOGIN_URL", "wagtailadmin_login"),
    base_template="handrail/wagtail/base.html",
    fields_template="handrail/wagtail/fields.html",
)

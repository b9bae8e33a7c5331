"""On this page people see what is connected as them, and end it."""

from django.http import HttpRequest

from handrail.admin.pages import Records
from handrail.models import Token
from handrail.views.connections import ConnectionSection


class ConnectionsAdmin(Records, ConnectionSection):
    """This lists bearer tokens and OAuth grants together. It is open to all staff."""

    def may_add_token(self, request: HttpRequest) -> bool:
        site = self.admin_site
        return site.is_registered(Token) and site.get_model_admin(Token).has_add_permission(request)

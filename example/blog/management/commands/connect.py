import textwrap
from io import StringIO

from django.core.management import BaseCommand, call_command

from blog.roles import ROLES
from handrail.connections.clients import setups

INSTRUCTIONS = """
The admin is at {site}/admin/. Log in as editor or contributor; the password is the name.
A client that you connect like this acts as the {role}.
"""


class Command(BaseCommand):
    help = "Issue a token, and print how to connect an MCP client with it."

    def add_arguments(self, parser):
        parser.add_argument("site", nargs="?", default="http://127.0.0.1:8000")
        parser.add_argument("--role", choices=ROLES, default="editor")

    def handle(self, *args, site, role, **options):
        printed = StringIO()
        call_command("handrail", "token", role, stdout=printed, stderr=StringIO())
        site = site.rstrip("/")
        self.stdout.write(INSTRUCTIONS.format(site=site, role=role))
        for client, file, text in setups("newsroom", f"{site}/mcp", printed.getvalue().strip()):
            self.stdout.write(f"\n{client}, in {file}:" if file else f"\n{client}:")
            self.stdout.write(textwrap.indent(text, "  "))

import json
from io import StringIO

from django.core.management import BaseCommand, call_command

from blog.roles import ROLES

INSTRUCTIONS = """
The admin is at {site}/admin/. Log in as editor or contributor; the password is the name.
A client that you connect like this acts as the {role}.

Claude Code:
  claude mcp add --transport http newsroom {url} --header "Authorization: Bearer {token}"

VS Code, in .vscode/mcp.json:
  {vscode}

The MCP Inspector:
  npx @modelcontextprotocol/inspector --cli {url} --method tools/list --header "Authorization: Bearer {token}"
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
        token, url = printed.getvalue().strip(), f"{site}/mcp"
        server = {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}
        vscode = json.dumps({"servers": {"newsroom": server}})
        self.stdout.write(INSTRUCTIONS.format(site=site, role=role, url=url, token=token, vscode=vscode) + "\n")

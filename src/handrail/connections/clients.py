"""This module says what to paste into each MCP client to connect it with a token."""

import json
import re
import shlex
from typing import NamedTuple


class Setup(NamedTuple):
    """This is one client's command or configuration."""

    client: str
    file: str
    """The file that ``text`` goes into. It is empty for a command."""
    text: str


def setups(server: str, url: str, secret: str) -> list[Setup]:
    """Return what each client needs to reach the server of this name at ``url``."""
    name, headers = re.sub(r"[^A-Za-z0-9_-]", "-", server), {"Authorization": f"Bearer {secret}"}
    address, header = shlex.quote(url), f'--header "Authorization: Bearer {secret}"'

    def entry(key: str, **values: str) -> str:
        return json.dumps({key: {name: {**values, "headers": headers}}})

    toml = f'[mcp_servers.{name}]\nurl = {json.dumps(url)}\nhttp_headers = {{ "Authorization" = "Bearer {secret}" }}'
    return [
        Setup("Claude Code", "", f"claude mcp add --transport http {name} {address} {header}"),
        Setup("VS Code", ".vscode/mcp.json", entry("servers", type="http", url=url)),
        Setup("Cursor", "~/.cursor/mcp.json", entry("mcpServers", url=url)),
        Setup("Gemini CLI", "~/.gemini/settings.json", entry("mcpServers", httpUrl=url)),
        Setup("Codex", "~/.codex/config.toml", toml),
        Setup("MCP Inspector", "", f"npx @modelcontextprotocol/inspector --cli {address} --method tools/list {header}"),
    ]

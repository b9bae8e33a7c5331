"""This module notices that a server's tools have changed, so that a client can be told to list them again."""

import hashlib
import time
from typing import NamedTuple

from handrail import configuration
from handrail.conf import setting
from handrail.mcp.server import Server

TOOLS_CHANGED = "notifications/tools/list_changed"


def tools_version(server: Server) -> str:
    """Hash the names that the code lists and the administrators' rows. Every worker gets the same hash."""
    made_from = sorted(server.tools), sorted(map(repr, configuration.rules_of(server.name)))
    return hashlib.sha256(repr(made_from).encode()).hexdigest()[:16]


class SeenTools(NamedTuple):
    """This is the version of the tools that was last seen for a client."""

    version: str
    changed_at: float | None = None
    """This is the time at which a change was noticed, for as long as the client has not been told."""

    def look_again(self, server: Server) -> tuple["SeenTools", bool]:
        """Return what is seen now, and whether to tell the client.

        The client is told only once every worker has read the change, since any of them may serve its next list.
        """
        if (version := tools_version(server)) != self.version:
            return SeenTools(version, time.time()), False
        if self.changed_at is not None and time.time() >= self.changed_at + (setting("CONFIGURATION_SECONDS") or 0):
            return SeenTools(version), True
        return self, False

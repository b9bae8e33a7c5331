"""What administrators have said about tools, as each process follows it."""

from handrail.configuration.rules import Rule, Unusable, derive
from handrail.configuration.snapshots import catalogue, connect, is_switched_off, refresh

__all__ = ["Rule", "Unusable", "catalogue", "connect", "derive", "is_switched_off", "refresh"]

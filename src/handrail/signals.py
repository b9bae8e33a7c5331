"""The signals that a site can receive."""

from handrail.tools.signals import call_finished, call_started

__all__ = ["call_finished", "call_started"]

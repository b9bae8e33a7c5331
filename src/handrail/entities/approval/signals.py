"""Signals by which a site tells people of proposals. Each is sent after its commit."""

from django.dispatch import Signal

proposal_created = Signal()
"""Sent with ``proposal`` and its ``url``."""

proposal_decided = Signal()
"""Sent with ``proposal``, whose ``status`` says how."""

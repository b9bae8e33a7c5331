"""A site can receive these signals."""

from django.dispatch import Signal

call_started = Signal()
"""Sent with ``ctx`` before any check. The sender is the tool."""
call_finished = Signal()
"""Sent with ``ctx`` and ``outcome`` after the commit or rollback. An interrupted call has the outcome ``None``."""
proposal_created = Signal()
"""Sent with ``proposal`` and its ``url``."""
proposal_decided = Signal()
"""Sent with ``proposal``, whose ``status`` says how."""

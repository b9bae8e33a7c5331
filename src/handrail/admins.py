"""The admins other than Django's that have Handrail's pages. Links and logins lead to them."""

from typing import Any

other_admins: dict[str, Any] = {}
"""The address or URL name of each one's login page, by the namespace of its URLs."""

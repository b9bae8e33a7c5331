"""The pages on which people stay in charge of agents, for any admin to mount."""

from handrail.views.other_admin import MenuEntry, OtherAdmin

__all__ = ["MenuEntry", "OtherAdmin"]

"""Who may see and edit which rows and fields: policies, exposures, and the ModelAdmin as a policy."""

from handrail.entities.policies.base import Inline

__all__ = ["Inline"]

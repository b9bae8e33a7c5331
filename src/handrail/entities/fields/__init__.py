"""One adapter for each kind of model field. Nothing here knows a user or a policy."""

from handrail.entities.fields import scalars, structures  # noqa: F401 - each registers its adapters

"""One adapter for each kind of model field. Nothing here knows a user or a policy."""

"""User models unlike Django's own. A process has one user model, so each is tried in a process of its own."""

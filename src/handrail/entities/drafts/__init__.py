"""Drafts: rows with unsaved changes, which travel between calls as handles."""

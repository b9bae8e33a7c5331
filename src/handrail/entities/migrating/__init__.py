"""Keeping history, drafts and proposals in step with the site's migrations."""

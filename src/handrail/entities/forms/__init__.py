"""Putting values into a draft, and a draft through the site's form."""

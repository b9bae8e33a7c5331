"""Handrail alone, on the newsroom and on Wagtail: every feature through every caller, and growth with size."""

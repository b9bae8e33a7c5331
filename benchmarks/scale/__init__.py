"""Handrail alone, on the newsroom: every feature through every caller, and growth with size."""

"""Saving, deleting and running actions. Every write passes the approval gate and is recorded."""

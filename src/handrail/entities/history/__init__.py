"""The record of every write, and its undoing."""

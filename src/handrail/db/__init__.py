"""Helpers for the database: transactions, locks, connections and what each vendor needs."""

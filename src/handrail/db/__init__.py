"""This package handles transactions, locks, connections and what each database vendor needs."""

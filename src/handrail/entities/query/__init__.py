"""Finding rows: filters, search, order and pages."""

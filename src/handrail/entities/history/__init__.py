"""Reading the history of writes, and undoing them."""

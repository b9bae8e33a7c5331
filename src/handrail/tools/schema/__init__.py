"""Python types as JSON Schema, and the reading and checking of values against them."""

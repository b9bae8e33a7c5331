"""This package turns a function's types into JSON Schema, and validates values against them."""

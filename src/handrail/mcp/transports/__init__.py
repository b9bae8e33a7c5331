"""This package carries requests and replies."""

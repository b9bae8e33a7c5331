"""This package answers a request, whichever transport brought it."""

"""A connection is a bearer token or an OAuth grant. This package lists, makes and ends them for any admin's pages."""

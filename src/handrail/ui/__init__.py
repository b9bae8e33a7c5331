"""This package holds the MCP Apps that Handrail ships. Each is a module with an ``APP`` and its ``TOOLS``."""

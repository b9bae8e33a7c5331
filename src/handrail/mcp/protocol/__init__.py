"""This package holds MCP's wire formats."""

"""Ordinary jobs of shop and support staff, done through MCP on the admins of django-oscar and django-helpdesk."""

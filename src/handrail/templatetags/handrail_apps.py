"""These tags inline what an MCP App's page needs, since it has no network."""

from django.template import Library
from django.template.loader import render_to_string
from django.utils.html import format_html

register = Library()


@register.simple_tag
def app_script() -> str:
    """Return the script that talks to the host. It defines the global ``handrail``."""
    return format_html("<script>\n{}</script>", render_to_string("handrail/apps/script.js"))


@register.simple_tag
def app_styles() -> str:
    """Return styles for text, buttons, inputs and notices in the host's colours, light and dark."""
    return format_html("<style>\n{}</style>", render_to_string("handrail/apps/styles.css"))

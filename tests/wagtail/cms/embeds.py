from django.utils.html import format_html
from wagtail.embeds.finders.base import EmbedFinder


class Finder(EmbedFinder):
    """Embeds any address without asking the network."""

    def accept(self, url):
        return True

    def find_embed(self, url, max_width=None, max_height=None):
        html = format_html('<a href="{}">Video</a>', url)
        return {"title": "Video", "type": "video", "width": 640, "height": 360, "html": html}

"""``StreamField`` as a list of blocks. Importing this package registers its adapter.

A block's *data* is its value as Wagtail stores it in JSON. Edits are made to that data, not to Wagtail's Python
values, which is why a block that nobody has touched stays as it was.
"""

from wagtail.fields import StreamField

from handrail import entities
from handrail.contrib.wagtail.blocks.adapter import StreamAdapter
from handrail.contrib.wagtail.blocks.forms import take_blocks

entities.register_field(StreamField, StreamAdapter)
entities.register_form(take_blocks)

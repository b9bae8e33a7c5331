"""One block of every kind that Wagtail has."""

from wagtail import blocks
from wagtail.contrib.table_block.blocks import TableBlock
from wagtail.contrib.typed_table_block.blocks import TypedTableBlock
from wagtail.documents.blocks import DocumentChooserBlock
from wagtail.embeds.blocks import EmbedBlock
from wagtail.images.blocks import ImageBlock, ImageChooserBlock
from wagtail.snippets.blocks import SnippetChooserBlock

from tests.wagtail.cms.own_blocks import Colour, Crossing, Route

SIZES = [("s", "Small"), ("m", "Medium"), ("l", "Large")]


class Quote(blocks.StructBlock):
    text = blocks.TextBlock()
    by = blocks.CharBlock(required=False, max_length=40)
    size = blocks.ChoiceBlock(SIZES, default="m")


class Link(blocks.StructBlock):
    label = blocks.CharBlock()
    page = blocks.PageChooserBlock(required=False)


class Section(blocks.StructBlock):
    title = blocks.CharBlock()
    content = blocks.StreamBlock(
        [("paragraph", blocks.RichTextBlock()), ("quote", Quote()), ("links", blocks.ListBlock(Link()))], required=False
    )


class Body(blocks.StreamBlock):
    heading = blocks.CharBlock(max_length=80)
    paragraph = blocks.RichTextBlock()
    plain = blocks.RichTextBlock(features=["bold", "link"])
    text = blocks.TextBlock()
    blockquote = blocks.BlockQuoteBlock()
    html = blocks.RawHTMLBlock()
    email = blocks.EmailBlock()
    url = blocks.URLBlock()
    code = blocks.RegexBlock(r"^[A-Z]{3}$")
    integer = blocks.IntegerBlock(min_value=0)
    number = blocks.FloatBlock()
    decimal = blocks.DecimalBlock(decimal_places=2)
    flag = blocks.BooleanBlock(required=False)
    date = blocks.DateBlock()
    time = blocks.TimeBlock()
    moment = blocks.DateTimeBlock()
    size = blocks.ChoiceBlock(SIZES)
    sizes = blocks.MultipleChoiceBlock(SIZES)
    rule = blocks.StaticBlock()
    page = blocks.PageChooserBlock()
    image = ImageBlock()
    picture = ImageChooserBlock()
    document = DocumentChooserBlock()
    category = SnippetChooserBlock("cms.Category")
    embed = EmbedBlock()
    quote = Quote()
    bullets = blocks.ListBlock(blocks.CharBlock())
    links = blocks.ListBlock(Link(), max_num=3)
    section = Section()
    table = TableBlock()
    typed_table = TypedTableBlock([("text", blocks.CharBlock()), ("number", blocks.IntegerBlock())])
    colour = Colour()
    route = Route()
    crossing = Crossing()

    class Meta:
        block_counts = {"embed": {"max_num": 2}}

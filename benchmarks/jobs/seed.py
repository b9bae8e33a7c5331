"""A year of a small shop's invented rows. They are the same on every run."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from io import BytesIO
from itertools import product as combinations

import PIL.Image
import PIL.ImageDraw
from django.contrib.auth.models import Permission, User
from django.core.files.base import ContentFile
from django.db import transaction
from helpdesk.models import FollowUp, FollowUpAttachment, KBCategory, KBItem, Queue, Ticket
from oscar.apps.address.models import Country
from oscar.apps.catalogue.categories import create_from_breadcrumbs
from oscar.apps.catalogue.models import Product, ProductClass
from oscar.apps.catalogue.reviews.models import ProductReview
from oscar.apps.offer.models import Benefit, Condition, ConditionalOffer, Range
from oscar.apps.order.models import Order, ShippingAddress
from oscar.apps.partner.models import Partner, StockRecord
from oscar.apps.voucher.models import Voucher

GOODS = {
    "Home > Kitchen": ["Kettle", "Teapot", "Mug", "Pan"],
    "Home > Living room": ["Lamp", "Cushion", "Vase", "Clock"],
    "Garden": ["Planter", "Lantern", "Trowel", "Bench"],
}
STYLES = ["Alder", "Birch", "Cedar", "Dune", "Elm", "Fern", "Gorse", "Heath", "Iris", "Juniper"]
GLAZES = {"red": (200, 30, 30), "green": (30, 150, 60), "blue": (30, 60, 200)}
SUBJECTS = {
    "Orders": ["Parcel has not arrived", "Wrong item sent", "Change my address"],
    "Billing": ["Charged twice", "Invoice needed"],
    "Returns": ["Arrived broken", "Refund still missing"],
}
SPAMMER = "offers@spam.example"
LOG = "09:14:02 checkout started\n09:14:31 payment refused: card_expired\n"


@transaction.atomic
def seed():
    """Fill the database, and return the member of staff whose agent does the jobs."""
    chance = random.Random(1)
    staff = [User.objects.create(username=name, is_staff=True) for name in ("manager", "support1", "support2")]
    staff[0].user_permissions.set(Permission.objects.exclude(content_type__app_label__in=["auth", "handrail"]))
    staff[0].user_permissions.add(Permission.objects.get(codename="view_user"))
    customers = [User.objects.create(username=f"customer{n}", email=f"customer{n}@example.org") for n in range(1, 121)]
    stock = add_products(chance)
    add_orders(chance, stock, customers)
    add_reviews(chance, stock, customers)
    add_voucher()
    add_tickets(chance, staff, customers)
    return staff[0]


def moments(chance, count):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    return sorted(start + timedelta(minutes=chance.randrange(365 * 24 * 60)) for _ in range(count))


def add_products(chance):
    kind = ProductClass.objects.create(name="Homeware")
    partners = [Partner.objects.create(name=name) for name in ("North Wholesale", "South Wholesale")]
    for crumbs, goods in GOODS.items():
        category = create_from_breadcrumbs(crumbs)
        for good, style, size in combinations(goods, STYLES, ("small", "large")):
            number = Product.objects.count() + 1
            maker = chance.choice(["Old Mill Works", "Hill Forge", "River Studio", "Town Kiln"])
            product = Product.objects.create(
                product_class=kind,
                title=f"{style} {good}, {size}",
                upc=f"{number:012}",
                description=f"<p>A {size} {good.lower()} made by {maker}. It comes in recycled packaging.</p>",
            )
            product.categories.add(category)
            StockRecord.objects.create(
                product=product,
                partner=partners[number % 6 == 0],
                partner_sku=f"{number:05}",
                price=Decimal(chance.randrange(400, 9000)) / 100,
                num_in_stock=chance.randrange(150),
                low_stock_threshold=chance.choice([5, 10]),
            )
            if good == "Teapot":
                glaze = list(GLAZES.values())[number % len(GLAZES)]
                product.images.create(original=ContentFile(photo(glaze), f"{product.upc}.jpg"))
    return list(StockRecord.objects.select_related("product", "partner").order_by("pk"))


def photo(glaze):
    image = PIL.Image.new("RGB", (2000, 1500), "white")
    draw = PIL.ImageDraw.Draw(image)
    draw.ellipse((550, 400, 1450, 1200), glaze)
    draw.ellipse((1350, 550, 1700, 1000), outline=glaze, width=60)
    draw.polygon([(620, 950), (280, 480), (620, 700)], glaze)
    image.save(file := BytesIO(), "JPEG")
    return file.getvalue()


def add_orders(chance, stock, customers):
    country = Country.objects.create(iso_3166_1_a2="GB", printable_name="United Kingdom", is_shipping_country=True)
    for number, placed in enumerate(moments(chance, 600), start=100001):
        customer = chance.choice(customers)
        bought = {record: chance.randint(1, 4) for record in chance.sample(stock, chance.randint(1, 4))}
        total = sum(record.price * quantity for record, quantity in bought.items())
        order = Order.objects.create(
            number=str(number),
            site_id=1,
            user=customer,
            shipping_address=ShippingAddress.objects.create(
                last_name=customer.username, line1=f"{customer.pk} High Street", postcode="N1 9GU", country=country
            ),
            total_incl_tax=total,
            total_excl_tax=total,
            status="Pending" if number > 100580 else chance.choice(["Shipped"] * 11 + ["Cancelled"]),
            date_placed=placed,
        )
        for record, quantity in bought.items():
            prices = ("incl_tax", "excl_tax", "before_discounts_incl_tax", "before_discounts_excl_tax")
            order.lines.create(
                product=record.product,
                title=record.product.title,
                stockrecord=record,
                partner=record.partner,
                partner_sku=record.partner_sku,
                quantity=quantity,
                num_allocated=quantity,
                **{f"line_price_{name}": record.price * quantity for name in prices},
            )


def add_reviews(chance, stock, customers):
    for record, customer in zip(chance.sample(stock, 80), customers, strict=False):
        score = chance.randint(1, 5)
        ProductReview.objects.create(
            product=record.product,
            user=customer,
            score=score,
            title="Pleased" if score > 3 else "Disappointed",
            body=f"I give it {score} out of 5.",
            status=chance.choice([ProductReview.FOR_MODERATION, ProductReview.APPROVED]),
        )


def add_voucher():
    everything = Range.objects.create(name="Everything", includes_all_products=True)
    offer = ConditionalOffer.objects.create(
        name="Ten per cent off",
        offer_type=ConditionalOffer.VOUCHER,
        condition=Condition.objects.create(range=everything, type=Condition.COUNT, value=1),
        benefit=Benefit.objects.create(range=everything, type=Benefit.PERCENTAGE, value=10),
    )
    start, end = datetime(2026, 9, 1, tzinfo=UTC), datetime(2026, 12, 1, tzinfo=UTC)
    Voucher.objects.create(name="Autumn", code="AUTUMN10", start_datetime=start, end_datetime=end).offers.add(offer)


def add_tickets(chance, staff, customers):
    queues = [Queue.objects.create(title=title, slug=title.lower()) for title in SUBJECTS]
    for number, created in enumerate(moments(chance, 300), start=1):
        queue, is_spam = chance.choice(queues), number % 40 == 0
        subject = "Cheap followers" if is_spam else chance.choice(SUBJECTS[queue.title])
        is_open = number > 240 or chance.random() < 0.08
        ticket = Ticket.objects.create(
            queue=queue,
            title=subject,
            description=f"{subject}. Please look into it.",
            submitter_email=SPAMMER if is_spam else chance.choice(customers).email,
            assigned_to=chance.choice([None, *staff]),
            priority=chance.randint(1, 5),
            status=chance.choice([1, 1, 1, 2] if is_open else [3, 4]),
        )
        for hours, comment in enumerate(["Thank you, we are on it.", "Is there any news?", "We have asked the depot."]):
            FollowUp.objects.create(
                ticket=ticket,
                title="Comment",
                comment=comment,
                public=True,
                user=None if hours == 1 else staff[1],
                date=created + timedelta(hours=hours + 1),
            )
        Ticket.objects.filter(pk=ticket.pk).update(created=created, modified=created + timedelta(hours=3))
    FollowUpAttachment.objects.create(
        followup=FollowUp.objects.get(ticket=290, user=None), file=ContentFile(LOG.encode(), "checkout.txt")
    )
    category = KBCategory.objects.create(name="Delivery", title="Delivery", slug="delivery", description="Parcels")
    KBItem.objects.create(category=category, title="Times", question="When will it come?", answer="In three days.")

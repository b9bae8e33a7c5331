"""django-otp: a site that admits only a login that has passed a second factor. The case's login has not."""

from django_otp.admin import OTPAdminSite

from handrail import entities
from tests.packages.case import STEPS, Case
from tests.packages.demo.models import Named


class Payout(Named):
    pass


site = OTPAdminSite(OTPAdminSite.name)
site.register(Payout, search_fields=["name"])
entities.expose(Payout, write=True, delete=True, site=site)

CASES = {"otp-unverified": Case(Payout, site=site, refuses=set(STEPS))}

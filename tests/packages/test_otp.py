"""The site with a second factor admits a verified login, so its other refusals are for the lack of one."""

from django_otp import DEVICE_ID_SESSION_KEY
from django_otp.plugins.otp_totp.models import TOTPDevice

from tests.packages.demo.otp import CASES


def test_the_pages_admit_a_verified_login(start):
    site = start(CASES["otp-unverified"])
    session = site.pages.client.session
    session[DEVICE_ID_SESSION_KEY] = TOTPDevice.objects.create(user=site.user, name="Phone").persistent_id
    session.save()
    assert sorted(site.pages.list()) == [1, 2]

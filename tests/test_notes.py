from django.db import transaction

from handrail.models import Note
from handrail.notes import Slot


def test_a_slot_is_claimed_once_until_it_expires_and_is_then_empty(db):
    slot = Slot("form")
    assert slot.claim(60)
    assert not slot.claim(60)
    slot.write("answered", -1)
    assert slot.claim(60)
    assert (slot.read(), slot.claim(60)) == (None, False)


def test_a_claim_deletes_expired_slots_unless_it_would_hold_their_locks(transactional_db):
    (old := Slot("old")).open(-1)
    with transaction.atomic():
        assert Slot("key").claim(60)
    assert Note.objects.filter(key=old.key).exists()
    assert Slot("form").claim(60)
    assert not Note.objects.filter(key=old.key).exists()

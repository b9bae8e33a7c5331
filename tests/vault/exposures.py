from contextlib import ExitStack, contextmanager

from django.contrib.auth.models import User

from tests.vault.admin import SlotPolicy
from tests.vault.models import Agent, Case, Reading, Region, Slot, Station, Storm, Topic
from tests.wire import exposed


@contextmanager
def vault_exposed():
    with ExitStack() as stack:
        for model in (Agent, Case, Reading, Region, Station, Storm, User):
            stack.enter_context(exposed(model, write=True, delete=True))
        stack.enter_context(exposed(Topic, write=True, fields=["name"]))
        stack.enter_context(exposed(Slot, write=True, policy=SlotPolicy))
        yield

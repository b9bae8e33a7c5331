"""The ready-made tools. They are the same few however many models are exposed."""

from handrail.entities.catalogue.bulk import entity_action, entity_delete, entity_update_many
from handrail.entities.catalogue.discovery import entity_describe, entity_types, field_choices
from handrail.entities.catalogue.drafting import (
    entity_discard,
    entity_new,
    entity_save,
    field_edit_text,
    field_set_value,
)
from handrail.entities.catalogue.exporting import entity_export
from handrail.entities.catalogue.file_reading import file_read
from handrail.entities.catalogue.files import file_upload_link
from handrail.entities.catalogue.finding import entity_list
from handrail.entities.catalogue.history import entity_history, entity_undo
from handrail.entities.catalogue.importing import entity_import
from handrail.entities.catalogue.questions import entity_aggregate, entity_search
from handrail.entities.catalogue.reading import entity_diff, entity_load, field_get_value, handle_read
from handrail.entities.catalogue.steps import run_steps
from handrail.jobs import job_cancel, job_status

TOOLS = (
    entity_types,
    entity_describe,
    entity_search,
    entity_list,
    entity_aggregate,
    entity_load,
    entity_new,
    field_choices,
    field_get_value,
    field_set_value,
    field_edit_text,
    entity_diff,
    entity_discard,
    entity_save,
    entity_update_many,
    entity_import,
    entity_delete,
    entity_action,
    entity_export,
    entity_history,
    entity_undo,
    file_read,
    file_upload_link,
    handle_read,
    job_status,
    job_cancel,
    run_steps,
)

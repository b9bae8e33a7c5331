"""The encrypted fields' packages need settings of their own, so these tests run in a site of their own."""

import pytest

from tests.entities.policies.test_other_sites import run_tests_of


@pytest.mark.server
def test_a_site_with_secrets_and_encrypted_fields():
    run_tests_of("clinic", "--no-migrations")

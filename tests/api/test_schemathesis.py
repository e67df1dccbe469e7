"""Whatever is asked, the answer is one that the OpenAPI document describes, and never a 5xx.

For a longer and unseeded search: SCHEMATHESIS_EXAMPLES=300 pytest tests/api/test_schemathesis.py
"""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings, strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from history.contract.question import PREFIX
from store.queries.catalog import ANSWERERS
from tests.support.sweep import Sweep

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES")


@pytest.fixture(scope="module")
def schema(guarded_client, callers):
    return schemathesis.openapi.from_dict(
        guarded_client.get("/schema/openapi.json", headers=callers.auditor.headers).json()
    )


@pytest.mark.parametrize("question", ANSWERERS, ids=lambda question: question.operation_id)
def test_generated_requests_get_documented_answers(schema, guarded_client, callers, question):
    operation = schema[PREFIX + question.path]["GET"]
    valid, invalid = (operation.as_strategy(mode) for mode in schemathesis.GenerationMode)
    real = list(Sweep("stories-0.19", "borrower", "lender/owner").bases(question))
    choices = strategies.tuples(
        strategies.sampled_from([callers.auditor, callers.tenant("borrower")]),
        strategies.sampled_from([*real, {}]),
        strategies.randoms(use_true_random=False),
    )

    @settings(
        max_examples=int(EXAMPLES or 3), derandomize=not EXAMPLES, suppress_health_check=list(HealthCheck)
    )
    @given(valid | invalid, choices)
    def check(case, choice):
        caller, existing, random = choice
        # Random names find nothing, and of many random parameters one is nearly always refused.
        generated = list((case.query or {}).items())
        case.query = dict(random.sample(generated, min(len(generated), random.randint(0, 3))))
        for name, value in existing.items():
            (case.path_parameters if name in question.path_parameters else case.query)[name] = value
        case.call_and_validate(base_url=str(guarded_client.base_url), headers=caller.headers, checks=CHECKS)

    check()

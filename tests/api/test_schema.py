"""The schema, its page, and schemathesis on every route.

SCHEMATHESIS_EXAMPLES sets how many cases are drawn for each method.
"""

import os
import socket

import jsonschema
import pytest
import schemathesis
import time_machine
from django.core.management import call_command
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from costboard.api import urls
from costboard.api.docs import openapi
from costboard.teams.models import Token
from tests.support.api import closed_schema
from tests.support.browser import create_administrator
from tests.support.examples import examples
from tests.support.requests_that_work import NOW_S, REFUSED_HERE, TEAM, stock, working

EXAMPLES = int(os.environ.get("SCHEMATHESIS_EXAMPLES", examples(5)))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def methods():
    return [
        (path, method, operation) for path, item in openapi()["paths"].items() for method, operation in item.items()
    ]


def test_the_schema_is_valid_and_holds_every_route_without_a_warning(tmp_path):
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yaml")
    assert len(openapi()["paths"]) == len([route for route in urls.urlpatterns if route.name != "docs"])


def test_every_json_answer_and_body_is_a_component_with_a_plain_name():
    parts = [part for _, _, one in methods() for part in (*one["responses"].values(), one.get("requestBody", {}))]
    schemas = [json["schema"] for part in parts if (json := part.get("content", {}).get("application/json"))]
    names = openapi()["components"]["schemas"]
    assert len(schemas) > 100
    assert [schema for schema in schemas if schema.get("$ref", "").rpartition("/")[2] not in names] == []
    assert [name for name in names if not name.isalnum()] == []  # as when two types have one name


def with_examples(part):
    if isinstance(part, dict) and "examples" in part:
        yield part
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from with_examples(inner)


def test_every_example_fits_its_schema():
    schemas = list(with_examples(openapi()))
    assert len(schemas) > 300
    for schema in schemas:
        validator = jsonschema.Draft202012Validator(schema | {"components": openapi()["components"]})
        validator.validate(schema["examples"][0])


@pytest.fixture
def in_path(admin_client, monkeypatch):
    """The data. The WSGI application keeps the test's connection to it, and can open no other."""
    for owner, name in ((socket, "getaddrinfo"), (socket.socket, "connect")):
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("a request tried to reach the network"))
    monkeypatch.setattr("costboard.alerts.webhooks.checked_addresses", lambda url: [])  # a look-up of its name
    with time_machine.travel(NOW_S):
        values = stock(admin_client, openapi())
        for signal in (request_started, request_finished):
            signal.disconnect(close_old_connections)
        yield values
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def drawn(operation, works):
    """Valid and invalid cases, and each also as a change to one part of a request that works.

    Without those, nearly all would be refused for their first parameter.
    """
    cases = []

    @seed(1)
    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]))
    def draw(case):
        cases.append(case)

    draw()
    changes = [
        {"query": works["query"] | {name: value}} for case in cases for name, value in (case.query or {}).items()
    ]
    changes += [{"path_parameters": case.path_parameters} for case in cases if case.path_parameters]
    for case in cases:
        if isinstance(case.body, dict) and isinstance(works.get("body"), dict):
            changes += [{"body": works["body"] | {name: value}} for name, value in case.body.items()]
        elif case.media_type:
            changes.append({"body": case.body, "media_type": case.media_type})
    distinct = list({repr(change): change for change in changes}.values())
    return cases + [operation.Case(**works | change) for change in distinct[:: 1 + len(distinct) // (3 * EXAMPLES)]]


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_or_mismatch(in_path, admin_client):
    csrf = "a" * 32
    callers = {
        "administrator": {
            "cookies": {"sessionid": admin_client.cookies["sessionid"].value, "csrftoken": csrf},
            "headers": {"X-CSRFToken": csrf},
        },
        "team": {"headers": {"Authorization": f"Bearer {Token.objects.issue('test', team=TEAM)}"}},
    }
    config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
    schema, faults, sent = schemathesis.openapi.from_dict(closed_schema(), config=config), {}, []
    schema.app = get_wsgi_application()

    def call(case, who):
        with transaction.atomic():  # so that every case meets the same data
            response = case.call(**callers[who])
            transaction.set_rollback(True)
        sent.append(response.status_code)
        try:
            case.validate_response(response, checks=CHECKS)
        except FailureGroup as found:
            told = f"as {who}: {case.path_parameters} {case.query} {case.body!r:.300}\n{found.exceptions[0]!s:.600}"
            faults.setdefault(f"{case.operation.label}: {found.exceptions[0].title}", told)
        return response

    for path, method, described in methods():
        operation, works = schema[path][method], working(path, described, in_path)
        answer = call(operation.Case(**works), "administrator")
        if answer.status_code >= 300 and (method, path) not in REFUSED_HERE:
            faults[f"{operation.label}: its example fails"] = answer.text
        # A team is refused before anything that it sent is looked at, so one refusal stands for all.
        allowed = call(operation.Case(**works), "team").status_code != 403
        for case in drawn(operation, works):
            for who in list(callers)[: 1 + allowed]:
                call(case, who)
    print(f"{len(methods())} methods, {len(sent)} requests, {sum(status < 300 for status in sent)} successful")
    assert not faults, "\n\n".join(f"{name}\n{told}" for name, told in faults.items())


def test_the_docs_need_a_sign_in(client, db):
    assert (client.get("/api/v1/docs/").status_code, client.get("/api/v1/schema/").status_code) == (302, 401)


def test_the_docs_load_from_this_server_alone_and_can_try_a_write(costboard, page):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    with costboard.serving() as server:
        create_administrator(page, server)
        page.goto(f"{server.url}/api/v1/docs/")
        page.get_by_text("Add a discount").click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(f"{server.url}/api/v1/discounts/") as answer:
            page.get_by_role("button", name="Execute").click()
        assert (answer.value.status, answer.value.json()["percent"]) == (201, "5")
    assert [url for url in fetched if not url.startswith((server.url, "data:"))] == []


def test_headings_spell_aws_in_capitals():
    tags = {tag for item in openapi()["paths"].values() for operation in item.values() for tag in operation["tags"]}
    assert {tag for tag in tags if "aws" in tag.lower()} == {"AWS accounts"}

"""What the file may look like, and what is said about one that is wrong."""

import json

import jsonschema
import pytest
import yaml

from costboard.config.kinds import KINDS
from costboard.teams.models import Team
from tests.support import manual
from tests.support.configuring import EVERYTHING, HOOK, database

REFERENCE = "docs/reference/configuration.md"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
RED = "teams:\n  - name: payments\n"


@pytest.mark.parametrize("typed", ["no", "012", "1e3", "2026-01-01", "1.10", "1:30", "0x1F", "'null'", "=", "日本"])
def test_a_value_stays_as_it_was_typed_through_an_export(typed, apply, run):
    apply(f"teams:\n  - name: a\n    cost_centre: {typed}\n")
    assert Team.objects.get().cost_centre == typed.strip("'")
    assert yaml.safe_load(run("config", "export"))["teams"] == [{"name": "a", "cost_centre": typed.strip("'")}]


def test_a_bom_crlf_anchors_and_json_are_read(apply):
    apply(b"\xef\xbb\xbfteams:\r\n  - name: a\r\n    cost_centre: &cc CC-1\r\n  - {name: b, cost_centre: *cc}\r\n")
    assert apply(json.dumps({"teams": [{"name": name, "cost_centre": "CC-1"} for name in "ab"]})) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RED + "budget: []", "line 3: 'budget' is not a key here. Did you mean budgets?"),
        (RED + "    cost_center: 1", "line 3: 'cost_center' is not a key here. Did you mean cost_centre?"),
        (RED + "    name: b", "line 3: 'name' was already given in line 2."),
        (RED + "teams: []", "line 3: 'teams' was already given in line 1."),
        (RED + "  - name: payments", "line 3: This is already declared in line 2."),
        (RED + "budgets:\n  - monthly: 1\n    team: paymnets", "line 5: There is no team named 'paymnets'. Did you"),
        (RED + "rules:\n  - effect: assign\n    team: paymnets", "line 5: There is no team named 'paymnets'."),
        (RED + "rules:\n  - {effect: alias, value: payments, team: pay}", "line 4: There is no team named 'pay'."),
        (RED + "mappings:\n  - {group: g, team: paymnets}", "line 4: There is no team named"),
        (RED + "subscriptions:\n  - {to: a@example.com, team: x}", "line 4: There is no team named 'x'."),
        (RED + "reports:\n  - name: a\n    parameters: {team: [x]}", "line 5: There is no team named 'x'."),
        (RED + "reports:\n  - name: a\n    parameters: {by: colour}", "line 5: 'colour' is not a dimension"),
        (RED + "budgets:\n  - {report: a, monthly: 1}", "line 4: There is no shared report named 'a'."),
        (RED + "budgets:\n  - team: payments\n    monthly: 1.200", "line 5: 1.200 could be a decimal or thousands."),
        (RED + "budgets:\n  - team: payments", "line 4: This entry lacks `monthly`."),
        (RED + "webhooks:\n  - url_from: UNSET_HOOK", "line 4: The variable UNSET_HOOK is not set."),
        (RED + f"webhooks:\n  - url_from: {HOOK}", "line 4: Give the name of a variable"),
        (RED + f"webhooks:\n  - url_from: A\n    url: {HOOK}", "line 5: 'url' is not a key here."),
        (RED + f"webhooks:\n  - {HOOK}", "line 4: An entry of `webhooks` must be keys with their values."),
        (RED + "webhooks:\n  - url_from: A\n    team:", "line 5: `team` has no value."),
        (RED + "webhooks:\n  - url_from: A\n    team: ''", "line 5: `team` has no value."),
        (RED + "budgets:", "line 3: `budgets` must be a list, or [] for none."),
        (RED + "clusters:\n  - {name: a, access: ssh}", "line 4: `access` must be eks or"),
        (RED + "clusters:\n  - {name: a, access: eks}", "line 4: Give the cluster's region."),
        (RED + "clusters:\n  - {name: a, access: files, account: 12345678901}", "line 4: '12345678901' is not an AWS"),
        (RED + "    cost_centre: !secret x", "line 3: The file takes no YAML tags."),
        (RED + '    cost_centre: "\\0"', "line 3: 'text' holds a NUL"),
        (RED + "    cost_centre: {{ .Values.x }}", "line 3: A key must be plain text."),
        (RED + "---\n" + RED, "line 3: This is not valid YAML: expected a single document"),
        (RED + "\tx: 1", "Indent with spaces"),
        ("- a", "line 1: The file must be keys with their values."),
        ("", "c.yaml is empty."),
        ("# nothing\n", "c.yaml is empty."),
        ("---\n", "The file must be keys with their values."),
        (b"\xff\xfe\x00", "c.yaml is not UTF-8 text."),
        ("teams: &a [*a]", "alias inside itself"),
        pytest.param("[" * 300, "nested too deeply", id="deep"),
        pytest.param(BOMB, "aliases expand to more than", id="bomb"),
    ],
)
def test_a_fault_is_told_with_its_line_and_nothing_is_applied(text, message, config):
    done = config("apply", text, "--prune")
    assert (done.code, done.out) == (1, "")
    assert message in done.error
    assert "s3cr3t" not in done.error
    assert not Team.objects.exists()


def test_a_fault_in_the_last_section_undoes_all_the_others(config):
    before = database()
    assert "RED_HOOK is not set" in config("apply", EVERYTHING).error
    assert database() == before


def test_several_faults_are_told_at_once(config):
    error = config("apply", "teams:\n  - nam: a\nbills:\n  - {uri: x, role: y}").error
    assert [line.partition(":")[0] for line in error.splitlines()] == [f"c.yaml, line {n}" for n in (2, 2, 4)]


@pytest.mark.parametrize(("page", "first"), [("reference/configuration.md", 0), ("guides/rolling-out.md", 1)])
def test_the_manuals_examples_apply(page, first, apply, monkeypatch):
    monkeypatch.setenv("COSTBOARD_WEBHOOK_CHECKOUT", HOOK)
    assert apply("".join(manual.blocks(f"docs/{page}", "yaml")[first:]))


def test_the_reference_names_every_key():
    rows = {
        line.split("`")[1]: line for line in manual.text(REFERENCE).splitlines() if line.startswith(("| `", "| [`"))
    }
    assert [(one.section, key) for one in KINDS for key in one.fields if f"`{key}`" not in rows[one.section]] == []


def test_an_editor_accepts_an_export_by_the_schema(apply, run, monkeypatch):
    monkeypatch.setenv("RED_HOOK", HOOK)
    apply(EVERYTHING)
    schema = json.loads(run("config", "schema"))
    jsonschema.validate(yaml.safe_load(run("config", "export")), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"budgets": [{"team": "a", "monthly": 1, "colour": "red"}]}, schema)

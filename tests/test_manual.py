"""The manual's commands run, its links lead somewhere, and its reference is complete."""

import argparse
import io
import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.core.management import call_command, get_commands, load_command_class

from clusters.models import Cluster, Stretch
from clusters.sources.kubectl_files import KUBECTL_COMMAND, WHOLE_LISTING
from costboard.teams.people import create_token
from tests.support import manual
from tests.support.bills import PROD, encoded, row
from tests.support.manifests import cron_job, rendered, workload
from tests.support.needs import ROOT
from tests.support.nodepools import IN_2023, nodepool
from tests.support.objects import DAY, HOUR, T0, dump, fargate_node, metrics, node, pod, rebuild, snapshot
from tests.support.smtp import smtp  # noqa: F401

OBJECTS = (
    *(node(), node("node-2", "m5d.12xlarge", labels={"eks.amazonaws.com/capacityType": "SPOT"}), fargate_node()),
    *(pod("web", labels={"team": "checkout"}), pod("search", "fargate-ip-1", memory="8Gi")),
)
FILES = {
    **dict.fromkeys(("manifests.yaml", "app.yaml", "old.yaml"), rendered(workload())),
    "new.yaml": rendered(workload(memory="2Gi")),
    "default.yaml": rendered(nodepool()),
    "rates.csv": IN_2023,
    "costboard-00001.csv.gz": encoded([row("i-1", "0.1", -3, tags=PROD)]).decode(),
}
# What programs that need a cluster or a chart would print.
STOOD_IN = {
    **dict.fromkeys((KUBECTL_COMMAND, WHOLE_LISTING.splitlines()[-1]), dump(*OBJECTS).decode()),
    "kubectl get pods.metrics.k8s.io -A -o json": dump(metrics("web", "250m", "1Gi")).decode(),
    "kubectl get nodepools -o yaml": FILES["default.yaml"],
    "helm template shop ./chart": rendered(workload(), cron_job()),
}
# Patterns for the start of a command, and why it is not run here. Costboard's own flags are parsed all the same.
NOT_RUN = {
    "costboard cluster add ": "needs a cluster; tests/clusters/sources runs it",
    "costboard cluster discover": "needs AWS; tests/clusters/sources runs it on a stand-in",
    "costboard (prices|commitments) sync": "needs AWS; tests/pricing runs it on a stand-in",
    "costboard bill (describe|add|sync)": "needs AWS; the tests of the bill run it on a stand-in",
    "costboard (migrate|restore sqlite.backup)": "needs PostgreSQL; tests/maintenance makes the move",
    "costboard collect ": "runs until stopped; tests/deploy starts it",
    "curl .*/snapshots/$": "tests/api/test_clusters.py runs this with bash",
    "kubectl (apply|create|-n|--namespace) |helm upgrade ": "changes a cluster; tests/deploy installs the chart",
    "kubectl cost ": "needs that plugin; tests/opencost replays its requests",
    "kubectl api-resources |awk ": "needs a cluster; tests/clusters/sources runs it",
    "costboard config .*(--server|<) ": "needs a server or a shell; tests/config runs it",
    "docker ": "needs a container engine; tests/journeys runs the compose file's commands",
    "(gunicorn|celery) ": "runs until stopped, on PostgreSQL and Redis; tests/journeys starts it",
    "openapi-python-client |curl .*/schema/$": "tests/api/test_generated_client.py generates a client",
    "aws ": "needs an AWS account",
    "(make|pip) ": "installs packages",
    "python -m benchmarks": "takes minutes",
    "(source|export|set|umask|alias) ": "only sets up the shell",
}


def commands(page):
    return [words for pipeline in manual.pipelines(page) for words in pipeline]


def is_excused(words):
    return any(re.match(pattern, " ".join(words)) for pattern in NOT_RUN)


def parser_of(name):
    return load_command_class(get_commands()[name], name).create_parser("costboard", name)


class Terminal:
    """Runs the manual's commands in this process, with the server at 127.0.0.1:8000 played by the test client."""

    def __init__(self, client, monkeypatch):
        self.client, self.monkeypatch = client, monkeypatch
        self.variables = {"$TOKEN": create_token("reader")}

    def enter(self, pipeline):
        piped = ""
        for words in pipeline:
            words, target = (words[:-2], words[-1]) if ">" in words else (words, "")
            piped = "" if is_excused(words) else self.run(words, piped)
            if target.startswith("$"):
                self.variables[target] = piped.strip()
            elif target:
                Path(target).write_text(piped)

    def run(self, words, piped):
        if words[0] == "costboard":
            return self.costboard(*(self.finding() if word == "ID" else word for word in words[1:]), piped=piped)
        return self.curl(words[1:]) if words[0] == "curl" else STOOD_IN[" ".join(words)]

    def costboard(self, *arguments, piped=""):
        self.monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
        out, err = io.StringIO(), io.StringIO()
        call_command(*arguments, stdout=out, stderr=err)
        assert out.getvalue() or err.getvalue(), f"{shlex.join(arguments)} said nothing"
        return out.getvalue()

    def finding(self):
        return re.search(r"\b[0-9a-f]{16}\b", self.costboard("findings", "--state", "all"))[0]

    def curl(self, arguments):
        parser = argparse.ArgumentParser()
        parser.add_argument("-H", action="append")
        parser.add_argument("--data-binary")
        parser.add_argument("url", type=urlsplit)
        asked = parser.parse_args(arguments)
        headers = dict(header.replace("$TOKEN", self.variables["$TOKEN"]).split(": ") for header in asked.H)
        body = Path(asked.data_binary.removeprefix("@")).read_bytes() if asked.data_binary else b""
        address, kind = f"{asked.url.path}?{asked.url.query}", headers.pop("Content-Type", "")
        answer = self.client.generic("POST" if body else "GET", address, body, kind, headers=headers)
        assert answer.status_code == 200, answer.content
        return answer.content.decode()


def runs_something(page):
    return not all(map(is_excused, commands(page)))


def database_for(page):
    """A backup reads through a connection of its own, so it sees only what is committed."""
    backs_up = any(words[:2] == ["costboard", "backup"] for words in commands(page))
    return pytest.param(page, marks=pytest.mark.django_db(transaction=backs_up))


@pytest.mark.parametrize("page", [database_for(page) for page in manual.PAGES if runs_something(page)])
def test_the_commands_of_a_page_run_in_order(page, client, monkeypatch, tmp_path, time_machine, smtp):  # noqa: F811
    """On 1 September 2026, with a cluster `prod` that was first seen in August."""
    time_machine.move_to(T0 + 2 * HOUR + 60, tick=False)
    monkeypatch.chdir(tmp_path)
    (example,) = manual.blocks("docs/reference/aws.md", "csv")
    for name, content in (FILES | {"prices.csv": example}).items():
        Path(name).write_text(content)
    terminal = Terminal(client, monkeypatch)
    terminal.costboard("prices", "import", "rates.csv")
    for after_s in (-2 * HOUR, 2 * HOUR):
        snapshot(after_s, *OBJECTS)
    Stretch.objects.filter(kind=Stretch.Kind.GAP).delete()  # as if it had been watched
    rebuild(Cluster.objects.get())
    for pipeline in manual.pipelines(page):
        if "advise" in pipeline[0]:  # which takes 30 days of history
            time_machine.shift(30 * DAY)
            snapshot(30 * DAY + 2 * HOUR, *OBJECTS)
        terminal.enter(pipeline)


@pytest.mark.parametrize("page", manual.PAGES)
def test_every_command_is_run_or_has_a_reason_not_to_be(page):
    for words in commands(page):
        known = words[0] in ("costboard", "curl") or " ".join(words).partition(" > ")[0] in STOOD_IN
        assert known or is_excused(words), f"Add `{shlex.join(words)}` to STOOD_IN or NOT_RUN."
    for language in ("", "bash", "shell", "console"):
        assert not [block for block in manual.blocks(page, language) if re.search(r"^(\$ )?costboard ", block, re.M)]


def test_commands_that_are_not_run_have_real_flags_targets_and_modules():
    excused = [words for page in manual.PAGES for words in commands(page) if is_excused(words)]
    assert [pattern for pattern in NOT_RUN if not any(re.match(pattern, " ".join(w)) for w in excused)] == []
    for words in excused:
        if inside := re.search(r"(?:^| web |-- )costboard (.*?)(?: '[<>]' .*)?$", shlex.join(words)):
            name, *arguments = shlex.split(inside[1])
            parser_of(name).parse_args(arguments)
        elif words[0] == "make":
            assert f"\n{words[1]}:" in manual.text("Makefile")
        elif words[0] == "python":
            assert (ROOT / f"{words[2].replace('.', '/')}.py").exists()


def test_commands_named_in_sentences_have_those_flags():
    for page in manual.PAGES:
        for name, rest in re.findall(r"`costboard ([a-z]+)([^`|]*)", manual.prose(page)):
            parser = parser_of(name)
            for word in rest.split():
                below = [one.choices for one in parser._actions if isinstance(one, argparse._SubParsersAction)]
                if word.startswith("--"):
                    assert word in parser._option_string_actions, f"{page}: costboard {name}{rest}"
                elif below:
                    parser = below[0][word]


@pytest.mark.parametrize("page", manual.PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in manual.links(page):
        assert path.exists()
        assert not anchor or anchor in manual.anchors(path), f"{path.name}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert {ROOT / page for page in manual.PAGES[1:]} <= {path for path, _ in manual.links("README.md")}


def test_the_reference_has_every_command_and_no_other():
    table = manual.text("docs/reference/commands.md").partition("## Settings")[0]
    cells = "".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE))
    listed = set(re.findall(r"`([a-z]+)", cells))
    assert {name for name, app in get_commands().items() if app == "costboard.cli"} <= listed
    assert set(re.findall(r"^\| `([a-z]+)", table, re.MULTILINE)) <= set(get_commands())


def test_the_reference_has_every_setting_and_no_other():
    source = manual.text("costboard/settings.py") + manual.text("costboard/gunicorn.py")
    read = set(re.findall(r'\(\s*"([A-Z]+_[A-Z_]+)"', source))
    read |= {f"{name}_{part}" for name in re.findall(r'server_url\("(\w+)"', source) for part in ("URL", "PASSWORD")}
    cells = re.findall(
        r"^\| (`.*?) \|", manual.text("docs/reference/commands.md").partition("## Settings")[2], re.MULTILINE
    )
    assert set(re.findall(r"\w+", " ".join(cells))) == read

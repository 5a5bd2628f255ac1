"""The chart's dashboard and alert rules, on a real Prometheus that scrapes two web pods as the ServiceMonitor says."""

import json
import re
import subprocess
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
import time_machine
import yaml

from clusters.models import Access, Cluster
from costboard.jobs.models import Job, JobKind
from tests.deploy.test_chart import rendered
from tests.support.api import holder
from tests.support.loopback import running
from tests.support.needs import program
from tests.support.objects import DAY, HOUR, node, pod, snapshot
from tests.support.programs import Process, eventually
from tests.support.servers import free_port
from tests.support.two_teams import (
    CONTROL_PLANE,
    DB,
    DEBUG,
    EVERYTHING,
    HOURS,
    IDLE,
    NOW_S,
    RELEASED,
    WEB,
    two_teams_for_a_day,
)


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    values = [f"monitoring.{name}=true" for name in ("serviceMonitor", "alertRules", "dashboard")]
    text = rendered(tmp_path_factory.mktemp("helm"), *values, "monitoring.labels.release=stack", "redis.bundled=false")
    return {one["kind"]: one for one in yaml.safe_load_all(text) if one}


def test_the_monitor_selects_the_web_service_and_each_object_has_its_labels(chart):
    monitor, service = chart["ServiceMonitor"]["spec"], chart["Service"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert {chart[kind]["metadata"]["labels"]["release"] for kind in ("ServiceMonitor", "PrometheusRule")} == {"stack"}
    assert chart["ConfigMap"]["metadata"]["labels"]["grafana_dashboard"] == "1"


@pytest.fixture
def exposition(db, settings):
    """Beside `prod`, the cluster `lab` ran for an hour, with a control plane and a node that has no price."""
    with time_machine.travel(NOW_S, tick=False):
        two_teams_for_a_day()
        for after_s in (DAY, DAY + HOUR):
            snapshot(after_s, node("odd", "z9.large"), pod("model", "odd"), cluster="lab")
        Cluster.objects.update(access=Access.COLLECTOR)
        Job.objects.create(kind=JobKind.PRICES, key="us-east-1", failures=3, error="No answer.")
        Job.objects.create(kind=JobKind.ALERTS, failures=1)
        settings.METRICS_WORKLOADS = 2
        return holder().get("/metrics")


@pytest.fixture
def ask(chart, exposition, tmp_path):
    """Runs a query, and gives its values by their labels."""

    class WebPod(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", exposition["Content-Type"])
            self.end_headers()
            self.wfile.write(exposition.content)

    def ask(query):
        answer = requests.get(f"http://{address}/api/v1/query", {"query": query}, timeout=60)
        assert answer.status_code in (200, 503), answer.text
        found = answer.json()["data"]["result"] if answer.ok else []
        return {"/".join(one["metric"].values()): float(one["value"][1]) for one in found}

    with ExitStack() as stack:
        pods = [stack.enter_context(running(HTTPServer(("127.0.0.1", 0), WebPod))).server_port for _ in range(2)]
        targets = [{"targets": [f"127.0.0.1:{n}"], "labels": {"namespace": "costs", "pod": f"web-{n}"}} for n in pods]
        [endpoint] = chart["ServiceMonitor"]["spec"]["endpoints"]
        job = {"job_name": "web", "static_configs": targets, "relabel_configs": endpoint["relabelings"]}
        every = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config = {"global": every, "scrape_configs": [job], "rule_files": ["rules.yaml"]}
        (tmp_path / "rules.yaml").write_text(yaml.safe_dump(chart["PrometheusRule"]["spec"]))
        (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
        address, log = f"127.0.0.1:{free_port()}", tmp_path / "log"
        flags = "--config.file=prometheus.yaml", "--storage.tsdb.path=data", f"--web.listen-address={address}"
        server = stack.enter_context(Process([program("prometheus"), *flags], log, cwd=tmp_path))
        eventually(lambda: server.check() and "ready to receive" in log.read_text())
        eventually(lambda: ask("count(costboard_month_observed_ratio)") == {"": 2})
        yield ask


def test_each_query_of_the_dashboard_gives_the_right_figure(chart, ask):
    dashboard = json.loads(chart["ConfigMap"]["data"]["costboard.json"])

    def shown(cluster=".*", team=".*"):
        def value(target):
            return ask(target["expr"].replace("$cluster", cluster).replace("$team", team))

        return {panel["title"]: list(map(value, panel["targets"])) for panel in dashboard["panels"]}

    def times(hours, hourly):
        return pytest.approx({name: hours * usd for name, usd in hourly.items()})

    apart = {"(idle)": IDLE, "(overhead)": CONTROL_PLANE + RELEASED}
    teams = {"otter": WEB, "zebra/data": DB, "Unassigned": DEBUG, **apart}
    namespaces = {f"prod/{name}": usd for name, usd in {"shop": WEB + DEBUG, "zebra-ns": DB, **apart}.items()}
    workloads = {"prod/Deployment/shop/web": WEB, "prod/StatefulSet/zebra-ns/zebra-db": DB, "prod/shop/(other)": DEBUG}
    assert shown("prod") == {
        "Spent this month": [times(HOURS, {"": EVERYTHING})],
        "Run rate a month": [times(730, {"": EVERYTHING})],
        "Idle a month": [times(730, {"": IDLE})],
        "Estimated": [{"": 1}],  # all of it lies between two snapshots
        "Hours without a price": [{"": 0}],
        "Month observed": [{"": 0}],
        "Run rate a month, by team": [times(730, teams)],
        "Run rate a month, by cluster": [times(730, {"prod": EVERYTHING})],
        "Teams": [times(HOURS, teams), times(730, teams)],
        "Namespaces": [times(HOURS, namespaces), times(730, namespaces)],
        "Workloads": [times(HOURS, workloads), times(730, workloads)],
        "Age of the latest snapshot": [{"prod": 30}],
        "Failing jobs": [{"prices/us-east-1": 3}],
    }
    everything = shown()
    assert everything["Spent this month"] == [times(1, {"": HOURS * EVERYTHING + CONTROL_PLANE})]
    assert everything["Hours without a price"] == [{"": 2}]
    assert shown(team="otter")["Teams"][0] == times(HOURS, {"otter": WEB})
    for variable, names in zip(dashboard["templating"]["list"][1:], ("lab prod", "otter zebra/data"), strict=True):
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert ask(f"count by ({label}) ({metric})").keys() - {""} == set(names.split())

    recorded = "sum by (cluster) (cluster:costboard_run_rate_dollars_per_month:sum)"
    assert eventually(lambda: ask(recorded)) == times(730, {"prod": EVERYTHING, "lab": CONTROL_PLANE})
    waiting = {"CostboardSnapshotsLate/lab", "CostboardJobFailing/us-east-1"}
    eventually(lambda: ask("count by (alertname, cluster, subject) (ALERTS)").keys() == waiting, timeout_s=30)


def test_each_alert_fires_when_it_should_and_not_before(chart, tmp_path):
    """A case is series with a value every five minutes, the minute at which it is still quiet, and a later one."""
    rate, unpriced = "run_rate_dollars_per_month", "month_unpriced_hours"
    rising = {f'{rate}{{cluster="a",team="{team}"}}': "500x300 700x50" for team in "xy"}
    rising |= {f'{rate}{{cluster="small"}}': "50x300 140x50", f'{rate}{{cluster="mild"}}': "1000x300 1200x50"}
    growing = {f'{unpriced}{{cluster="a"}}': "0+1x40", f'{unpriced}{{cluster="mended"}}': "9x40"}
    cases = {
        "CostboardMetricsMissing": ({'month_observed_ratio{job="web"}': "1 1 stale"}, 20, 30, "", "cannot be scraped"),
        "CostboardSnapshotsLate": ({'snapshot_late{cluster="a"}': "0 1x5"}, 10, 15, "a", "of a have stopped"),
        "CostboardJobFailing": ({'job_failing{kind="k"}': "1 0 1x9"}, 35, 40, "k", "keeps failing"),
        "CostboardLedgerBehind": ({'month_unbuilt_hours{job="web"}': "7x30"}, 115, 120, "", "has 7 cluster-hours"),
        "CostboardCostsUnpriced": (growing, 145, 150, "a", "in a has no price"),
        "CostboardRunRateHigh": (rising, 1620, 1630, "a", "runs at $1400 a month"),
    }
    [group], tests = chart["PrometheusRule"]["spec"]["groups"], []
    rules = {rule["alert"]: rule for rule in group["rules"] if "alert" in rule}
    assert rules.keys() == cases.keys()
    for name, (series, quiet, firing, subject, words) in cases.items():
        given = [
            {"series": f'costboard_{text[:-1]},instance="{web_pod}"}}', "values": values}
            for text, values in series.items()
            for web_pod in "12"
        ]
        label = "kind" if name == "CostboardJobFailing" else "cluster"
        summary = rules[name]["annotations"]["summary"]
        for pattern, text in ((rf"\$labels.{label}", subject), (r"\$value", "7"), ("printf.*?", "1400"), (".*?", "")):
            summary = re.sub(rf"{{{{ {pattern} }}}}", text, summary)
        assert words in summary
        labels = rules[name]["labels"] | ({label: subject} if subject else {})
        checks = [
            {"alertname": name, "eval_time": f"{minute}m", "exp_alerts": alerts}
            for minute, alerts in (
                (quiet, []),
                (firing, [{"exp_labels": labels, "exp_annotations": {"summary": summary}}]),
            )
        ]
        tests.append({"interval": "5m", "input_series": given, "alert_rule_test": checks})
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [group]}))
    (tmp_path / "tests.yaml").write_text(
        yaml.safe_dump({"rule_files": ["rules.yaml"], "evaluation_interval": "5m", "tests": tests})
    )
    command = [program("promtool"), "test", "rules", "tests.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr

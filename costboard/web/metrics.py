"""Prometheus metrics, which every web process reads from the database."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

from django.conf import settings
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest

from clusters.models import Cluster
from costboard.base.clock import HOURS_PER_MONTH, now_s
from costboard.base.money import decimal_or_none
from costboard.jobs.models import KEYED_BY_CLUSTER, Job
from costboard.ledger.calc.columns import RowType
from costboard.ledger.calc.spans import month_start
from costboard.ledger.payers import counted_payer
from costboard.reports.costs import LedgerReading, ReportRow
from costboard.reports.coverage import coverage
from costboard.reports.output import row_json
from costboard.reports.query import BILLED, SERVICES, of_payer, parse_query
from costboard.reports.readiness import unbuilt_hours
from costboard.reports.status import health
from costboard.statements.policy import counted_text, policy_parameters
from costboard.teams.access import Viewer

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
_BY = ("cluster", "namespace", "team")
_OTHER, _SHARE = "(other)", "(share)"  # in place of a workload: those beyond the bound, and what is spread over a team
Samples = Iterable[tuple[Mapping[str, str | None], str | float | None]]


def _metric(name: str, text: str, samples: Samples, kind: str = "gauge") -> Metric:
    """An unknown value is left out. Values with equal labels are added, since Prometheus would keep only one."""
    sums: defaultdict[tuple[tuple[str, str], ...], Decimal] = defaultdict(Decimal)
    for labels, value in samples:
        if value is not None:
            sums[tuple((label, given) for label, given in labels.items() if given)] += Decimal(value)
    metric = Metric(f"costboard_{name}", text, kind)
    for pairs, total in sums.items():
        metric.add_sample(f"{metric.name}_total" if kind == "counter" else metric.name, dict(pairs), float(total))
    return metric


def _by_workload(rows: Sequence[ReportRow], seen: Collection[str]) -> Iterator[Metric]:
    """Only the most expensive are named. The rest are summed by namespace and team, so that any sum still holds."""
    owned = [row for row in rows if row.type == RowType.ALLOCATED]
    owned.sort(key=lambda row: (not row.fields["name"], -max(row.spent.total, row.monthly_run_rate or 0)))
    spent, rates, estimated, estimated_rates = [], [], [], []
    for rank, row in enumerate(owned):
        labels = {label: row.fields[label] for label in _BY}
        if not row.fields["name"]:
            labels["workload"] = _SHARE
        elif rank < settings.METRICS_WORKLOADS:
            labels |= {"kind": row.fields["kind"], "workload": row.fields["name"]}
        else:
            labels["workload"] = _OTHER
        if row.hourly.known:
            rates.append((labels, decimal_or_none(row.monthly_run_rate)))
            estimated_rates.append((labels, decimal_or_none(row.hourly.estimated * HOURS_PER_MONTH)))
        if row.spent.known and row.fields["cluster"] in seen:
            spent.append((labels, decimal_or_none(row.spent.total)))
            estimated.append((labels, decimal_or_none(row.spent.estimated)))
    yield _metric("workload_month_cost_dollars", f"The teams' costs by workload. Small ones are in {_OTHER}.", spent)
    yield _metric("workload_run_rate_dollars_per_month", "Their run rate.", rates)
    yield _metric("workload_month_estimated_dollars", "The part of their cost that is an estimate.", estimated)
    yield _metric("workload_run_rate_estimated_dollars_per_month", "The same of their run rate.", estimated_rates)


def _costs(viewer: Viewer) -> Iterator[Metric]:
    """As statements count them. A cluster that has yet to be seen this month has a run rate, and no cost."""
    query = of_payer(parse_query({"window": ["month"], "by": _BY, **policy_parameters()}, viewer), counted_payer())
    window = query.window
    covered = coverage(query.clusters(), window)
    seen = {one.cluster.name for one in covered.watched if one.latest_s >= window.start_s} | {SERVICES}
    rates, estimated_rates, spent, estimated, unpriced, billed = [], [], [], [], [], []
    reading = LedgerReading(query, seen_since_s=month_start(window.start_s, -1))
    for row in reading.rows(_BY):
        fields: Mapping[str, Any] = row_json(row, query)
        labels = {label: fields[label] for label in (*_BY, "type", "overhead")}
        rates.append((labels, fields["monthly_run_rate"]))
        estimated_rate = row.hourly.estimated * HOURS_PER_MONTH if row.hourly.known else None
        estimated_rates.append((labels, decimal_or_none(estimated_rate)))
        if fields["cluster"] in seen:
            estimated.append((labels, fields["estimated"]))
            billed.append((labels, decimal_or_none(row.spent.billed if row.spent.known else None)))
            spent.append((labels, fields["total"] if row.spent.known else None))
            unpriced.append((labels, fields["unpriced_hours"]))
    counted = f"As on statements, a team's is {counted_text(query)}."
    yield _metric("month_cost_dollars", f"Cost so far in this UTC month. {counted}", spent)
    yield _metric("run_rate_dollars_per_month", "The same for 730 hours as at the latest snapshot.", rates)
    yield _metric("month_estimated_dollars", "The part of the month's cost that is an estimate.", estimated)
    yield _metric(
        "run_rate_estimated_dollars_per_month", "The part of the run rate that is an estimate.", estimated_rates
    )
    if query.basis == BILLED:
        yield _metric("month_billed_dollars", "The part of the month's cost that is from the AWS bill.", billed)
    yield _metric("month_unpriced_hours", "Hours of pods or nodes that the month's cost leaves out.", unpriced)
    yield from _by_workload(reading.rows(("workload", "team")), seen)
    observed, _ = covered.fractions(window.start_s, window.end_s)
    yield _metric("month_observed_ratio", "How much of this month was observed.", [({}, round(observed, 4))])
    unbuilt = unbuilt_hours(covered, window)
    yield _metric("month_unbuilt_hours", "Cluster-hours of this month that wait for the ledger.", [({}, unbuilt)])


def _collection() -> Iterator[Metric]:
    clusters, at_s = list(Cluster.objects.only("name", "latest_s", "removed", "access")), now_s()
    ages = [({"cluster": c.name}, at_s - c.latest_s) for c in clusters if c.latest_s is not None and not c.removed]
    yield _metric("snapshot_age_seconds", "Time since the cluster's latest stored snapshot.", ages)
    late = [({"cluster": c.name}, health(c).late) for c in clusters if c.is_live and c.latest_s is not None]
    yield _metric("snapshot_late", "1 if snapshots of a connected cluster have stopped coming.", late)
    names = {str(cluster.id): cluster.name for cluster in clusters}
    jobs = [
        ({"kind": job.kind, "subject": names.get(job.key) if job.kind in KEYED_BY_CLUSTER else job.key}, job)
        for job in Job.objects.order_by("id")
        if job.kind not in KEYED_BY_CLUSTER or job.key in names
    ]
    yield _metric("job_failures", "Runs of the job that failed.", [(at, job.failures) for at, job in jobs], "counter")
    yield _metric("job_failing", "1 if its latest run failed.", [(at, bool(job.error)) for at, job in jobs])


def exposition(viewer: Viewer) -> bytes:
    """A team's token gets that team's costs, and nothing about clusters or jobs."""
    found = [*_costs(viewer), *(_collection() if viewer.sees_all else ())]
    return generate_latest(SimpleNamespace(collect=lambda: found))

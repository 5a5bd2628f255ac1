"""Which two periods are compared, and reading both through the query's filters, sharing and access limits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clusters.records import FARGATE
from costboard.base.clock import DAY, day_text, minute_text, parse_time, rfc3339
from costboard.base.errors import UserError
from costboard.base.parameters import check_values
from costboard.ledger import costs
from costboard.ledger.calc.columns import ASSET_PARTS, COMPONENTS, ESTIMATED, MOVED, UNUSED_COMMITMENT, RowType
from costboard.ledger.calc.sheets import Sheet, union
from costboard.reports.bill import services
from costboard.reports.dimensions import fields_of
from costboard.reports.grouping import Grouping
from costboard.reports.lines import Described
from costboard.reports.previous_period import like_windows
from costboard.reports.query import SERVICES, Query, parse_query
from costboard.reports.sharing import SHARED_POOL, Read, Spread, parts_of_pools
from costboard.reports.variance.attribution import WorkloadOwner
from costboard.reports.variance.causes import Cause, Covered, PeriodUsage, use_of
from costboard.reports.window import Window, as_kept, parse_window
from costboard.teams.access import Viewer
from pricing.items import CONTROL_PLANE

EARLIER = ("earlier", "earlier_start", "earlier_end")


def parse_earlier(parameters: Mapping[str, Sequence[str]], window: Window) -> Window | None:
    """With only a start or an end, it is as long as the window."""
    check_values(parameters, single=EARLIER)
    named, start, end = ("".join(parameters.get(name, ())) for name in EARLIER)
    if not (named or start or end):
        return None
    try:
        if start and not end:
            end = rfc3339(parse_time(start, "start") + window.seconds)
        elif end and not start:
            start = rfc3339(parse_time(end, "end") - window.seconds)
        return parse_window(named, start, end)
    except UserError as error:
        field = "earlier" if error.field == "window" else f"earlier_{error.field}"
        raise UserError(f"For the earlier period: {error}", field) from None


def parse_question(parameters: Mapping[str, Sequence[str]], viewer: Viewer) -> tuple[Query, Window | None]:
    """The parameters of a report, and `EARLIER`."""
    query = parse_query({name: values for name, values in parameters.items() if name not in EARLIER}, viewer)
    return query, parse_earlier(parameters, query.window)


def periods(window: Window, earlier: Window | None, latest_s: int) -> tuple[Window, Window]:
    """The earlier and the later. Unless the earlier is given, they are those of the change on every cost page."""
    if earlier:
        return earlier, window
    if like := like_windows(window, latest_s):
        return as_kept(like[1]), like[0]._replace(warning=window.warning)
    return as_kept(Window(window.start_s - window.seconds, window.start_s)), window


def period_text(window: Window) -> str:
    if window.start_s % DAY or window.end_s % DAY:
        return f"{minute_text(window.start_s).removesuffix(' UTC')} to {minute_text(window.end_s)}"
    return " through ".join(dict.fromkeys([day_text(window.start_s), day_text(window.end_s - 1)]))


SHARES = ("shared-namespaces", "shared-overhead", "shared-idle")  # by `Share.pool`
_MEASURES = ("seconds", "unpriced_seconds", "millicore_seconds", "mib_seconds")


class CostSubject(NamedTuple):
    """A workload, or a kind of shared cost in a cluster."""

    type: str  # a `RowType`, `UNUSED_COMMITMENT` or one of `SHARES`
    cluster: str
    namespace: str | None = None
    kind: str | None = None
    name: str | None = None


class Periods(NamedTuple):
    """Each pair is the earlier period and the later."""

    usage: dict[CostSubject, tuple[PeriodUsage, PeriodUsage]]
    owners: dict[CostSubject, dict[WorkloadOwner, list[int]]]  # pod-seconds, where they may have changed hands
    covered: dict[str, Covered]  # by cluster


def _subject(line: Described, grouping: Grouping) -> CostSubject:
    kind = UNUSED_COMMITMENT if line.part == UNUSED_COMMITMENT else line.type
    return CostSubject(kind, grouping.lines.cluster_names[line.cluster_id], line.namespace, line.kind, line.name)


def _usage(grouping: Grouping, sheet: Sheet, by_day: Read) -> dict[CostSubject, PeriodUsage]:
    estimated_parts = parts_of_pools(grouping, sheet, ESTIMATED) if by_day else {}
    sheet = sheet.only(grouping.places(sheet.line_ids) >= 0)
    positions = grouping.lines.positions(sheet.line_ids)
    idle = sheet.column(*MOVED if grouping.query.idle == "shared" else ())
    columns = [positions, idle, sheet.column(*COMPONENTS[3:]), *map(sheet.column, COMPONENTS[:3] + _MEASURES)]
    found: dict[CostSubject, PeriodUsage] = defaultdict(PeriodUsage)
    estimated = sheet.column(*ESTIMATED) if grouping.query.idle == "shared" else sheet.column("estimated")
    for position, part in zip(positions[estimated != 0].tolist(), estimated[estimated != 0].tolist(), strict=True):
        found[_subject(grouping.lines.described[position], grouping)].estimated += part
    for position, moved, extras, cpu, memory, gpu, seconds, unpriced_s, *held in np.array(columns).T.tolist():
        line = grouping.lines.described[position]
        usage, priced_s = found[_subject(line, grouping)], seconds - unpriced_s
        if line.part in ASSET_PARTS:
            usage.keep(ASSET_PARTS[line.part], extras, unpriced_s)
            continue
        usage.seconds += seconds
        usage.priced_s += priced_s
        usage.shared += moved
        if line.type == RowType.ALLOCATED:
            use = use_of([cpu, memory, gpu], extras, seconds, priced_s, held, line.capacity_type != FARGATE)
            usage.add(line.capacity_type, use)
        else:
            usage.shared += cpu + memory + gpu + extras
    for share in Spread(grouping, by_day).shares() if by_day else ():
        usage = found[CostSubject(SHARES[share.pool], str(share.group.values[0]))]
        usage.shared += share.amount
        usage.estimated += round(share.amount * estimated_parts.get((share.cluster_id, share.pool), 0))
    return found


def _count_pool(grouping: Grouping, sheet: Sheet, shares_of: dict[str, PeriodUsage]) -> None:
    """Give each cluster's share of shared namespaces their pod-seconds, which tell how much of them has a price."""
    seconds, unpriced = (grouping.lines.column(sheet, name).tolist() for name in ("seconds", "unpriced_seconds"))
    of_pods = grouping.coded("part").where(lambda part: part not in ASSET_PARTS)
    for position in np.flatnonzero(grouping.pools[SHARED_POOL] & of_pods).tolist():
        if usage := shares_of.get(grouping.lines.cluster_names.get(grouping.lines.described[position].cluster_id, "")):
            usage.seconds += seconds[position]
            usage.priced_s += seconds[position] - unpriced[position]


def _owners(grouping: Grouping, seconds: list[list[int]]) -> dict[CostSubject, dict[WorkloadOwner, list[int]]]:
    workloads = np.where(grouping.asked, grouping.coded("workload_id").codes, 0)
    teams, in_view = grouping.coded("team"), grouping.index >= 0
    owner_codes = 2 * teams.codes + in_view
    an_owner, seen, contested = (np.zeros(workloads.max() + 1, kind) for kind in (np.int64, bool, bool))
    an_owner[workloads], seen[workloads[in_view]] = owner_codes, True
    contested[workloads[owner_codes != an_owner[workloads]]] = True
    found: dict[CostSubject, dict[WorkloadOwner, list[int]]] = defaultdict(lambda: defaultdict(lambda: [0, 0]))
    for position in np.flatnonzero((seen & contested)[workloads] & (workloads > 0)).tolist():
        owner = WorkloadOwner(bool(in_view[position]), teams.values[teams.codes[position]])
        pair = found[_subject(grouping.lines.described[position], grouping)][owner]
        for period in (0, 1):
            pair[period] += seconds[period][position]
    return found


def _covered(grouping: Grouping, seconds: list[list[int]]) -> dict[str, Covered]:
    """The control plane runs for every second that the ledger has, so hours still to be built count as missing."""
    lines, covered = grouping.lines, defaultdict[str, Covered](lambda: Covered(0, 0))
    control_planes = grouping.coded("part").where(lambda part: part == CONTROL_PLANE) & grouping.asked
    for position in np.flatnonzero(control_planes).tolist():
        name = lines.cluster_names[lines.described[position].cluster_id]
        covered[name] = Covered(*(each[position] for each in seconds))
    return covered


def read(query: Query, earlier: Window, later: Window) -> Periods:
    sheets = [costs.summed(query.sheets(window.rows("month")), query.basis) for window in (earlier, later)]
    days = [costs.each_total(query.sheets(w.rows()), query.basis) if query.spreads else [] for w in (earlier, later)]
    grouping = Grouping(replace(query, by=("cluster",)), union(sheet.line_ids for sheet in sheets))
    before, now = (_usage(grouping, *period) for period in zip(sheets, days, strict=True))
    seconds = [grouping.lines.column(sheet, "seconds").tolist() for sheet in sheets]
    usage = {subject: (before[subject], now[subject]) for subject in [*(before | now)]}
    if pooled := {subject.cluster: pair for subject, pair in usage.items() if subject.type == SHARES[SHARED_POOL]}:
        for period, sheet in enumerate(sheets):
            _count_pool(grouping, sheet, {cluster: pair[period] for cluster, pair in pooled.items()})
    covered = _covered(grouping, seconds)
    if query.has_services:
        covered[SERVICES] = Covered(services.covered_s(earlier), services.covered_s(later))
        for period, window in enumerate((earlier, later)):
            for group, (cost,) in services.spent(replace(query, by=("workload",)), list(window.span)).items():
                named = dict(zip(fields_of(("workload",)), group.values, strict=True))
                subject = CostSubject(group.type, SERVICES, named["namespace"], named["kind"], named["name"])
                usage.setdefault(subject, (PeriodUsage(), PeriodUsage()))[period].keep(Cause.SERVICES, int(cost), 0)
    return Periods(usage, _owners(grouping, seconds), covered)

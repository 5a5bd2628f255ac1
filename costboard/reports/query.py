"""A question about costs, checked. Pages, the API and the command line all ask through it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from clusters.models import BalancerRun, Cluster, NodeRun, VolumeRun
from costboard.base.clock import NEVER_S
from costboard.base.parameters import check_values, choice, refuse_unknown
from costboard.ledger.calc.sheets import Numbers, SheetTotals
from costboard.ledger.models import Cost
from costboard.ledger.payers import Payer, billed_payer, has_bill
from costboard.reports import lines
from costboard.reports.dimensions import DETAILS, FILTERS, LABEL, OF_NODES, Filters, fields_of, parse_dimensions
from costboard.reports.window import Window, parse_window
from costboard.teams.access import Viewer
from costboard.teams.models import ownership
from costboard.teams.ownership import Ownership

BILLED = "billed"
EFFECTIVE = "effective"
BASES = (EFFECTIVE, "list", BILLED)
SEPARATE = "separate"
BY_NODE, BY_CLUSTER = "shared", "cluster"
IDLE_MODES = (SEPARATE, BY_NODE, BY_CLUSTER)
SPREADS = (SEPARATE, "even", "cost")
EXCLUDED, INCLUDED = SERVICE_MODES = ("excluded", "included")
SERVICES = "(aws)"  # stands for a cluster, in the rows of other services than EKS. No cluster can have the name
OPTIONS = ("window", "start", "end", "by", "basis", "idle", "shared", "overhead", "services")


@dataclass(frozen=True)
class Query:
    window: Window
    viewer: Viewer
    by: tuple[str, ...] = ("workload",)
    basis: str = BASES[0]
    idle: str = IDLE_MODES[0]
    shared: str = SEPARATE  # how shared namespaces are spread over the teams
    overhead: str = SEPARATE
    filters: Filters = field(default_factory=dict)
    rules: Ownership = field(default_factory=ownership)
    services: str = EXCLUDED  # the bill's other services and resources

    @property
    def has_services(self) -> bool:
        return self.services == INCLUDED and self.basis == BILLED

    @cached_property
    def owned_only(self) -> bool:
        """Whether it asks about workloads alone. Idle and overhead have no team, but are not Unassigned."""
        narrowed = any(field not in ("cluster", *OF_NODES) for field in self.filters)
        return narrowed or not self.viewer.sees_all

    @property
    def spreads(self) -> bool:
        """Whether anything is spread over whole teams."""
        return (self.shared, self.overhead) != (SEPARATE, SEPARATE) or self.idle == BY_CLUSTER

    @property
    def shares_idle(self) -> bool:
        return self.idle != SEPARATE

    def line_totals(self, totals: SheetTotals) -> Numbers:
        """Before anything is spread."""
        return totals.shared if self.idle == BY_NODE else totals.separate

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return fields_of(self.by)

    @cached_property
    def details(self) -> list[str]:
        """The fields finer than the ledger's lines that it groups or filters by."""
        return [field for field in DETAILS if field in self.fields or field in self.filters]

    @property
    def detail_filters(self) -> list[str]:
        return [field for field in DETAILS if field in self.filters]

    def clusters(self) -> QuerySet[Cluster]:
        """Those whose costs it can have. If the account or region is no cluster's, that narrows nothing."""
        narrowed = named = self.named_clusters()
        if accounts := self.filters.get("account"):
            unknown = Q(ledger_cursor=None) if "" in accounts else Q()
            narrowed = narrowed.filter(Q(ledger_cursor__account__in=accounts) | unknown)
        if regions := self.filters.get("region"):
            narrowed = narrowed.filter(self._maybe_in(regions))
        return narrowed if narrowed is named or narrowed.exists() else named

    def _maybe_in(self, regions: Sequence[str]) -> Q:
        """Anything can be in another region than its cluster, and once runs are deleted only the costs tell."""
        start_s, found = self.window.start_s, Q(region__in=regions)
        for runs in (NodeRun.objects, VolumeRun.objects, BalancerRun.objects):
            own = runs.filter(cluster=OuterRef("id")).touching(start_s, NEVER_S)
            found |= Q(Exists(own.filter(region__in=list(filter(None, regions)))))
        return found | (Q(runs_from_s__gt=start_s) & Q(runs_from_s__gt=F("first_s")))

    def named_clusters(self) -> QuerySet[Cluster]:
        """Those that the viewer may see, and that pass the filter on clusters."""
        clusters = Cluster.objects.exclude(latest_s=None).defer("cursors")
        if not self.viewer.sees_all:
            seen = {cluster_id for cluster_id, team in lines.teams_ever(self.rules) if self.viewer.sees(team)}
            clusters = clusters.filter(id__in=seen)
        return clusters.filter(name__in=self.filters["cluster"]) if "cluster" in self.filters else clusters

    def sheets(self, when: Q) -> QuerySet[Cost]:
        costs = Cost.objects.filter(when)
        return costs.filter(cluster__name__in=self.filters["cluster"]) if "cluster" in self.filters else costs


def parse_query(parameters: Mapping[str, Sequence[str]], viewer: Viewer) -> Query:
    """`OPTIONS` and filters, each with the values given for it."""
    refuse_unknown((name for name in parameters if not name.startswith(LABEL)), (*OPTIONS, *FILTERS, f"{LABEL}KEY"))
    check_values(parameters, single=set(OPTIONS) - {"by"})
    options = {name: ",".join(parameters.get(name, ())) for name in OPTIONS}
    return Query(
        window=parse_window(options["window"], options["start"], options["end"]),
        viewer=viewer,
        by=parse_dimensions(options["by"]) or ("workload",),
        basis=choice("basis", options["basis"], BASES),
        idle=choice("idle", options["idle"], IDLE_MODES),
        shared=choice("shared", options["shared"], SPREADS),
        overhead=choice("overhead", options["overhead"], SPREADS),
        services=choice("services", options["services"], SERVICE_MODES),
        filters={name: values for name, values in parameters.items() if name not in OPTIONS},
    )


def page_basis() -> str:
    """Pages open on the bill once there is one. Commands and the API keep their default."""
    return BILLED if has_bill() else BASES[0]


def with_basis(parameters: Mapping[str, Sequence[str]], basis: str = BASES[0]) -> dict[str, list[str]]:
    """With the basis spelt out where it is not given, and pages and the API would not agree on it."""
    given = {name: list(values) for name, values in parameters.items()}
    return given | {"basis": [basis]} if not any(given.get("basis", ())) and has_bill() else given


def of_payer(query: Query, payer: Payer) -> Query:
    """The query without the clusters of any other payer."""
    own = list(payer.clusters_with_history().values_list("name", flat=True))
    has_foreign_services = query.has_services and payer != billed_payer()
    if len(own) == Cluster.objects.exclude(latest_s=None).count() and not has_foreign_services:
        return query
    own += [SERVICES] if query.has_services and not has_foreign_services else []
    names = [name for name in query.filters.get("cluster", own) if name in own]
    return replace(query, filters={**query.filters, "cluster": names})

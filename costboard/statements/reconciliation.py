"""The steps from a month's invoice to its clusters' costs, and on to its statements."""

from typing import NamedTuple

from costboard.base.money import whole_cents
from costboard.ledger.calc.columns import UNMATCHED
from costboard.ledger.payers import Payer
from costboard.reports import costs
from costboard.reports.bill.month import BillMonth, BillRowType
from costboard.reports.query import BILLED, INCLUDED, SERVICES
from costboard.reports.readiness import NotBuiltError
from costboard.statements.closing import StatementMonths
from costboard.statements.drafting import month_query
from costboard.statements.month import Month, SharingPolicy
from costboard.teams.access import OPERATOR

_AMORTIZED, _OF_EKS = "Amortized", "All EKS clusters"  # totals that are left out where they would repeat another
_UNMATCHED = "Estimated disks and load balancers"
_SET_ASIDE = {
    BillRowType.TAX: ("Tax", ""),
    BillRowType.SUPPORT: ("AWS Support", ""),
    BillRowType.CREDIT: ("Credits and refunds", ""),
    BillRowType.UNUSED_COMMITMENT: ("Unused commitment", "Savings Plans and reservations that nothing used"),
    BillRowType.OTHER: ("Other services and resources", "No cluster was seen to use them, and no tag names one"),
}


class Step(NamedTuple):
    """An amount that is added or, if it is a total, where the steps so far have led. In whole cents."""

    title: str
    amount: int
    note: str = ""
    is_total: bool = False


class ClusterTotal(NamedTuple):
    name: str
    total: int
    billed: int


class Reconciliation(NamedTuple):
    steps: list[Step]
    clusters: list[ClusterTotal]
    statements: Month | None  # None if the month has none, or they are still being built


def _in_cents(steps: list[Step]) -> list[Step]:
    """Rounding the running total makes the steps add up as they are printed."""
    found: list[Step] = []
    exact = printed = 0
    for step in steps:
        exact += step.amount
        before, printed = printed, whole_cents(exact)
        if step.is_total and found[1:] and found[-1].title == _OF_EKS:  # nothing lies between the two
            found.pop()
        if printed != before or (step.is_total and not (step.title == _AMORTIZED and found[-1].is_total)):
            found.append(step._replace(amount=printed if step.is_total else printed - before))
    return found


def _statements(payer: Payer, month_s: int) -> Month | None:
    months = StatementMonths()
    if month_s not in months.months or any(Payer.of(cluster) != payer for cluster in months.clusters):
        return None
    try:
        return months.month(month_s, OPERATOR)
    except NotBuiltError:
        return None


def _to_statements(stated: Month, total: int, apart: int) -> list[Step]:
    services = sum(line.total.exact for line in stated.lines if line.cluster == SERVICES)
    replaced = apart if stated.policy.services == INCLUDED and stated.policy.basis == BILLED else 0
    if stated.policy.basis != BILLED:
        title, note = "Statements do not go by the bill", f"Their policy has {stated.policy.basis} prices"
    else:
        title, note = "Changed since the month was closed", "It is an adjustment on the next open statement"
        if not stated.closed_s:
            title, note = "The latest hours", "They are not on the statements yet"
    return [
        Step("Other services and resources", services, "The policy charges them to teams too"),
        Step(_UNMATCHED, -replaced, "The real ones are among those"),
        Step(title, stated.total.exact - total - services + replaced, note),
        Step("On the statements", 0, "Before adjustments", True),
    ]


def reconcile(payer: Payer, bill: BillMonth) -> Reconciliation:
    query = month_query(bill.month_s, SharingPolicy(basis=BILLED), payer.clusters_with_history(), "cluster")
    rows = [row for row in costs.rows(query) if row.spent.total]
    total, billed = sum(row.spent.total for row in rows), sum(row.spent.billed for row in rows)
    apart = sum(row.spent.total for row in rows if row.group.apart in UNMATCHED)
    of_clusters = bill.of_type(BillRowType.CLUSTER) + bill.of_type(BillRowType.UNOBSERVED)
    steps = [
        Step("Invoiced" if bill.final else "Charged so far", bill.invoiced, "What AWS charged in the month", True),
        Step("Upfront fees", bill.amortized - bill.invoiced, "Spread over the terms of their commitments"),
        Step(_AMORTIZED, 0, "", True),
        *(Step(title, -bill.of_type(row_type), note) for row_type, (title, note) in _SET_ASIDE.items()),
        Step(_OF_EKS, 0, "", True),
        Step("Not watched", billed - of_clusters, "Clusters that are not here, and time outside a cluster's snapshots"),
        Step("Estimated, for want of a bill", total - billed - apart, "Hours and resources that it has not reached"),
        Step(_UNMATCHED, apart, "Nothing matched them. The real ones are among the amounts above"),
        Step("Your clusters", 0, "As pages show them at billed prices", True),
    ]
    stated = _statements(payer, bill.month_s)
    by_name: dict[str, ClusterTotal] = {}
    for row in rows:
        name = row.fields["cluster"] or ""
        _, so_far, of_bill = by_name.get(name, (name, 0, 0))
        by_name[name] = ClusterTotal(name, so_far + row.spent.total, of_bill + row.spent.billed)
    clusters = sorted(by_name.values(), key=lambda one: -one.total)
    return Reconciliation(_in_cents(steps + (_to_statements(stated, total, apart) if stated else [])), clusters, stated)

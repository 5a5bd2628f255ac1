"""What AWS billed for a cluster in a month, beside what the statements say."""

from collections import Counter
from typing import NamedTuple

from costboard.base.errors import UserError
from costboard.base.money import parse_dollars
from costboard.reports import costs
from costboard.statements.closing import StatementMonths
from costboard.statements.drafting import month_query
from costboard.statements.models import Bill
from costboard.statements.month import Month, estimated_of

UNSEEN = (
    "Costboard prices what it saw running in the cluster, and EKS's fees. It does not see data transfer, "
    "NAT gateways, load-balancer capacity units, EBS snapshots, logs, tax, credits, or time without snapshots, so a "
    "bill is usually higher."
)


class BillComparison(NamedTuple):
    cluster: str
    stated: int  # on the month's statements, without adjustments
    current: int  # in the ledger now, which differs only after closing
    billed: int | None
    unpriced: bool
    estimated: int | None  # the part of `stated`
    rebuilding: bool  # so `current` will change

    @property
    def difference(self) -> int | None:
        return None if self.billed is None else self.billed - self.stated


def bills(months: StatementMonths, month: Month) -> list[BillComparison]:
    """`month` must be the whole of it, not a member's part."""
    stated: Counter[str] = Counter()
    for line in (lines := month.lines):
        stated[line.cluster] += line.total.exact
    current, rebuilding = stated, bool(month.closed_s) and not months.is_built(month.start_s)
    if month.closed_s:
        current = Counter()
        for row in costs.rows(month_query(month.start_s, month.policy, months.clusters, "cluster")):
            current[row.fields["cluster"] or ""] += row.spent.total
    entered = dict(Bill.objects.filter(month_s=month.start_s).values_list("cluster", "nano"))
    unpriced = {line.cluster for line in lines if line.unpriced}
    return [
        BillComparison(
            name,
            stated[name],
            current[name],
            entered.get(name),
            name in unpriced,
            estimated_of(line for line in lines if line.cluster == name),
            rebuilding,
        )
        for name in sorted({*stated, *+current, *entered})
    ]


def enter_bill(months: StatementMonths, month: Month, cluster: str, amount: str | None) -> None:
    """No amount removes the bill. Bills come late, so a closed month takes them too."""
    if months.is_preview:
        raise UserError("A demo cluster has no bill.", "cluster")
    if cluster not in {one.cluster for one in bills(months, month)}:
        raise UserError(f"No cluster named {cluster!r:.110} has costs in that month.", "cluster")
    if amount is None:
        Bill.objects.filter(month_s=month.start_s, cluster=cluster).delete()
    else:
        Bill.objects.update_or_create(
            month_s=month.start_s, cluster=cluster, defaults={"nano": parse_dollars(amount, "amount")}
        )

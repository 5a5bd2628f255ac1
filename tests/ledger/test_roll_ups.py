"""Hours are summed into days, weeks and months, and keep where each cost arose."""

from collections import Counter
from decimal import Decimal

import pytest

from clusters.models import Cluster
from costboard.ledger import costs as stored
from costboard.ledger.calc.columns import COMPONENTS
from costboard.ledger.calc.sheets import LOCATIONS
from costboard.ledger.calc.spans import MONTH, WEEK
from costboard.ledger.models import Cost, Line, Location
from pricing.commitments.commitment import Discount
from pricing.commitments.store import save_discount
from tests.support.objects import DAY, HOUR, T0, costs, fargate_node, node, pod, rebuild, set_price, snapshot, totals

pytestmark = pytest.mark.django_db
ZONE = "topology.kubernetes.io/zone"


def test_a_snapshot_within_a_day_writes_no_week_or_month():
    set_price("m5.xlarge", "0.2")
    for at_s in (0, 2 * DAY + HOUR):
        snapshot(at_s, node(), pod())
    sums = Cost.objects.filter(span_s__in=(WEEK, MONTH)).order_by("id").values_list()
    before = list(sums)
    snapshot(2 * DAY + 2 * HOUR, node(), pod())
    assert list(sums.all()) == before != []
    assert Decimal(costs(0, 30 * DAY)["total"]) == 50 * Decimal("0.3")  # with the control plane's $0.10
    snapshot(3 * DAY + HOUR, node(), pod())
    assert Decimal(costs(0, 30 * DAY)["total"]) == 73 * Decimal("0.3")


def test_a_day_keeps_each_lines_zones_and_instance_types():
    set_price("m5.xlarge", "0.208")
    set_price("m6i.xlarge", "0.416")
    nodes = node(), node("node-2", "m6i.xlarge", labels={ZONE: "us-east-1b"}), fargate_node()
    web = {"owner": ("StatefulSet", "web")}
    pods = pod("web-0", **web), pod("web-1", "node-2", **web), pod("batch", "fargate-ip-1")
    for at_s in (0, DAY + HOUR):
        snapshot(at_s, *nodes, *pods)
    ((_, day),) = stored.with_bases(Cost.objects.filter(span_s=DAY, start_s=T0))
    lines, locations, found = Line.objects.in_bulk(), Location.objects.in_bulk(), Counter()
    for row_id, nano in zip(day.by_location.line_ids, day.by_location.column(*COMPONENTS), strict=True):
        line, where = lines[row_id // LOCATIONS], locations[row_id % LOCATIONS]
        name = line.workload.name if line.workload else line.type
        found[name, where.region, where.zone, where.instance_type] += Decimal(int(nano)) / 10**9
    assert found == {  # a pod holds a quarter of its node
        ("web", "us-east-1", "us-east-1a", "m5.xlarge"): 24 * Decimal("0.052"),
        ("web", "us-east-1", "us-east-1b", "m6i.xlarge"): 24 * Decimal("0.104"),
        ("idle", "us-east-1", "us-east-1a", "m5.xlarge"): 24 * Decimal("0.156"),
        ("idle", "us-east-1", "us-east-1b", "m6i.xlarge"): 24 * Decimal("0.312"),
        ("batch", "us-east-1", "us-east-1a", ""): 24 * (Decimal("0.04048") + 5 * Decimal("0.004445")),
        ("overhead", "us-east-1", "", ""): Decimal("2.4"),
    }
    assert Line.objects.filter(workload__name="web").count() == 1
    assert totals(costs())["web"] == 24 * Decimal("0.156")


def test_a_week_and_a_month_count_each_day_once_on_each_basis():
    """From Tuesday 1 September, at $0.30 an hour. A discount halves the node's $0.20 on the third day alone."""
    set_price("m5.xlarge", "0.2")
    save_discount(Discount("ec2", 500_000, T0 + 2 * DAY, T0 + 3 * DAY))
    for at_s in (0, 8 * DAY + HOUR):
        snapshot(at_s, node(), pod())

    def usd(span_s, start_s):
        kept = Cost.objects.filter(span_s=span_s, start_s=start_s)
        return [stored.summed(kept, basis).column(*COMPONENTS).sum() / 10**9 for basis in ("list", "effective")]

    for _ in ("as new days", "built again"):
        assert (usd(WEEK, T0 - DAY), usd(WEEK, T0 + 6 * DAY)) == ([43.2, 40.8], [14.4, 14.4])
        assert usd(MONTH, T0) == [57.6, 55.2]
        rebuild(Cluster.objects.get())

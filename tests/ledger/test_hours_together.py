"""A day's hours are summed into rows together, and each must keep what is its own."""

from collections import Counter
from decimal import Decimal

import numpy as np

from costboard.ledger.build import bring_all_up
from costboard.ledger.calc import sheets
from tests.support.objects import HOUR, MINUTE, NO_NODES, NO_PODS, costs, node, pod, set_price, totals, upload


def test_a_gap_and_an_hour_without_nodes_stay_in_their_own_hours(db):
    """The node costs $0.40 an hour, a quarter of it the pod's, and the control plane $0.10."""
    set_price("m5.xlarge", "0.4")
    running = node(created=HOUR), pod(created=HOUR)
    for at_s in range(0, 4 * HOUR + 1, 5 * MINUTE):
        if not 2 * HOUR < at_s < 2 * HOUR + 30 * MINUTE:
            upload(at_s, NO_NODES, NO_PODS, *(running if at_s >= HOUR else ()))
    bring_all_up()
    hours = [costs(at_s, at_s + HOUR, by="pod") for at_s in range(0, 4 * HOUR, HOUR)]
    assert [float(hour["total"]) for hour in hours] == [0.1, 0.5, 0.5, 0.5]
    assert [float(hour["estimated"]) for hour in hours] == [0, 0, 0.25, 0]
    assert [totals(hour, "pod")["web"] for hour in hours] == [0, *[Decimal("0.1")] * 3]
    assert [totals(hour, "pod", "estimated")["web"] for hour in hours[1:]] == [0, Decimal("0.05"), 0]


def test_any_number_of_small_and_large_sheets_add_up():
    parts, expected = [], Counter()
    for number in range(150):
        ids = np.arange(300 if number > 130 else 3) * (1 + number % 11) + 2**36
        columns = {"cpu": ids % 7 + number} | ({"gpu": -(ids % 5)} if number % 4 == 3 else {})
        parts.append(sheets.Sheet(ids, columns))
        for name, amounts in columns.items():
            expected.update({(line_id, name): amount for line_id, amount in zip(ids, amounts, strict=True)})
    found = sheets.add(parts)
    assert found.line_ids.tolist() == sorted({line_id for line_id, _ in expected})
    for name in ("cpu", "gpu"):
        assert found.column(name).tolist() == [expected[line_id, name] for line_id in found.line_ids]

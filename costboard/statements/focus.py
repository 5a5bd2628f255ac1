"""A month's allocated costs in FOCUS 1.2: a row for each day of each line of the statements."""

import csv
import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from costboard.base import aws
from costboard.base.clock import DAY, month_text, rfc3339
from costboard.base.errors import UserError
from costboard.base.money import decimal_text
from costboard.base.spreadsheet import csv_text
from costboard.ledger.calc.columns import ESTIMATED, FROM_BILL, RowType
from costboard.ledger.payers import billed_payer
from costboard.reports.costs import Report, ReportRow, report
from costboard.reports.query import SERVICES
from costboard.reports.readiness import require_built
from costboard.reports.trend import trend
from costboard.reports.wording import APART, billed_fraction
from costboard.statements.closing import StatementMonths
from costboard.statements.drafting import month_query
from pricing.bill import s3
from pricing.bill.columns import literal
from pricing.bill.reading import scratch_folder
from pricing.items import CONTROL_PLANE

_AWS = "AWS"
_TIMES = ("BillingPeriodStart", "BillingPeriodEnd", "ChargePeriodStart", "ChargePeriodEnd")
_NUMBERS = ("BilledCost", "EffectiveCost", "ContractedCost", "ListCost", "PricingQuantity", "x_EstimatedCost")
_TEXTS = (
    *("BillingAccountId", "BillingAccountName", "BillingCurrency", "ChargeCategory", "ChargeClass"),
    *("ChargeDescription", "ChargeFrequency", "InvoiceId", "InvoiceIssuerName", "PricingUnit", "ProviderName"),
    *("PublisherName", "ResourceId", "ResourceName", "ResourceType", "ServiceCategory", "ServiceName"),
    *("ServiceSubcategory", "Tags", "x_CostType", "x_Cluster", "x_Namespace", "x_Team", "x_PartlyUnpriced"),
)
COLUMNS = (*_TIMES, *_NUMBERS, *_TEXTS, "x_BilledFraction")


def _described(row: ReportRow, account: str) -> dict[str, object]:
    fields, is_service = row.fields, row.fields["cluster"] == SERVICES
    cost_type = row.group.apart or (CONTROL_PLANE if row.type == RowType.OVERHEAD else row.type)
    parts = [fields[name] or "" for name in ("cluster", "namespace", "kind", "name")]
    resource = "/".join(parts) if fields["name"] else None
    tags = {name: fields[name] for name in ("cluster", "namespace", "team") if fields[name]}
    what, _ = APART.get(cost_type, ("Share of common costs" if row.type == RowType.ALLOCATED else cost_type, ""))
    return {
        **dict.fromkeys(("InvoiceIssuerName", "ProviderName", "PublisherName"), _AWS),
        # Readers of CSV take bare digits for a number, and drop their leading zeros.
        "BillingAccountId": f"arn:aws:iam::{account}:root" if account else "unknown",
        "BillingAccountName": f"AWS account {account}".strip(),
        "BillingCurrency": "USD",
        "ChargeCategory": "Usage",
        "ChargeFrequency": "Usage-Based",
        "ChargeDescription": resource or f"{what.replace('-', ' ').capitalize()} in {fields['cluster']}",
        "PricingQuantity": "1.0",
        "PricingUnit": "Days",
        "ResourceId": resource,
        "ResourceName": fields["name"],
        "ResourceType": fields["kind"],
        "ServiceCategory": "Other" if is_service else "Compute",
        "ServiceSubcategory": "Other (Other)" if is_service else "Containers",
        "ServiceName": fields["name"] if is_service else "Amazon Elastic Kubernetes Service",
        "Tags": json.dumps(tags),
        "x_CostType": cost_type,
        "x_Cluster": fields["cluster"],
        "x_Namespace": fields["namespace"],
        "x_Team": fields["team"],
        "x_PartlyUnpriced": "true" if row.spent.unpriced_seconds else "false",
    }


def _decimal(nano: int) -> str:
    """With a point, so that no reader takes the column for whole numbers."""
    return text if "." in (text := decimal_text(nano)) else f"{text}.0"


def _rows(found: Report, account: str) -> Iterator[dict[str, object]]:
    query = found.query
    costs, listed = trend(query, "day"), trend(replace(query, basis="list"), "day")
    estimated, billed = trend(query, "day", part=ESTIMATED), trend(query, "day", part=FROM_BILL)
    period = {"BillingPeriodStart": rfc3339(query.window.start_s), "BillingPeriodEnd": rfc3339(query.window.end_s)}
    for row in found.rows:
        described = _described(row, account) | period
        at_list, of_estimate, of_bill = (one.by_start(row.group) for one in (listed, estimated, billed))
        for day_s, nano in costs.by_start(row.group).items():
            if nano or at_list.get(day_s):
                yield described | {
                    "ChargePeriodStart": rfc3339(day_s),
                    "ChargePeriodEnd": rfc3339(day_s + DAY),
                    **dict.fromkeys(("BilledCost", "EffectiveCost", "ContractedCost"), _decimal(nano)),
                    "ListCost": _decimal(at_list.get(day_s) or nano),  # what only the bill knows has no other price
                    "x_EstimatedCost": _decimal(of_estimate.get(day_s, 0)),
                    "x_BilledFraction": billed_fraction(of_bill.get(day_s, 0), nano),
                }


def _write_parquet(rows: list[dict[str, object]], path: Path) -> None:
    import duckdb

    with (plain := path.with_suffix(".csv")).open("w", newline="", encoding="utf-8") as file:
        csv.DictWriter(file, COLUMNS).writerows(rows)
    types = dict.fromkeys(_TIMES, "TIMESTAMPTZ") | dict.fromkeys(_NUMBERS, "DECIMAL(19, 9)")
    types |= dict.fromkeys(_TEXTS, "VARCHAR") | {"x_BilledFraction": "DOUBLE"}
    source = f"read_csv({literal(str(plain))}, columns = {types}, header = false, auto_detect = false)"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute(f"COPY (FROM {source}) TO {literal(str(path))}")


def _deliver(path: Path, target: str) -> None:
    if target.startswith("s3://"):
        location = s3.S3Location.parse(target)
        with aws.explained(f"write {target}", "s3:PutObject"), path.open("rb") as file:
            s3.client().put_object(Bucket=location.bucket, Key=location.folder, Body=file)
        return
    try:
        shutil.copyfile(path, target)
    except OSError as error:
        raise UserError(f"{target}: {error.strerror}.", "to") from None


def export(month_s: int, target: str, basis: str) -> tuple[Report, int]:
    """As the ledger has the month now, shared by the statements' policy. Also counts the rows."""
    if not target.lower().endswith((".csv", ".parquet")):
        raise UserError(f"{target!r:.200} does not end with .csv or .parquet.", "to")
    months = StatementMonths()
    policy = months.closed[month_s].policy if month_s in months.closed else months.policy
    found = report(
        month_query(month_s, replace(policy, basis=basis), months.clusters, "team", "workload"), run_rate=False
    )
    require_built(found.coverage, found.query.window)
    payers = [one.payer for one in billed_payer().deliveries() if one.month_s == month_s and one.payer]
    if not (rows := list(_rows(found, min(payers, default="")))):
        raise UserError(f"No cost is known for {month_text(month_s)}.", "month")
    with scratch_folder() as folder:
        if target.lower().endswith(".csv"):
            (path := Path(folder, "costs.csv")).write_text(csv_text(COLUMNS, rows), encoding="utf-8")
        else:
            _write_parquet(rows, path := Path(folder, "costs.parquet"))
        _deliver(path, target)
    return found, len(rows)

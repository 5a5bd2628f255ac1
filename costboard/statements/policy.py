"""The one sharing policy under which open months are stated. Teams' pages, budgets, mail and metrics follow it."""

from collections.abc import Mapping
from dataclasses import asdict

from costboard.base.parameters import choice
from costboard.base.words import listing
from costboard.reports.query import BASES, IDLE_MODES, SEPARATE, SERVICE_MODES, SPREADS, Query
from costboard.statements.models import StoredPolicy
from costboard.statements.month import SharingPolicy

CHOICES = {"basis": BASES, "idle": IDLE_MODES, "shared": SPREADS, "overhead": SPREADS, "services": SERVICE_MODES}
PRICES = {"effective": "after commitments and discounts", "list": "at list prices", "billed": "as AWS billed them"}
MEANINGS = {
    "basis": {
        "effective": "Prices are effective: after commitments and discounts.",
        "list": "Prices are list prices: before commitments and discounts.",
        "billed": "Prices are billed: what AWS charged, amortized, and estimates where its bill has not reached.",
    },
    "idle": {
        "separate": "Idle capacity is charged to no team.",
        "shared": "Each node's idle capacity goes to its pods, by what they hold.",
        "cluster": "Each cluster's idle capacity is spread over its teams, by what their pods cost on its nodes.",
    },
    "shared": {
        "separate": "Shared namespaces stay with their owners.",
        "even": "Shared namespaces are spread evenly over each cluster's teams.",
        "cost": "Shared namespaces are spread over each cluster's teams by cost.",
    },
    "overhead": {
        "separate": "Overhead is charged to no team.",
        "even": "Overhead is spread evenly over each cluster's teams.",
        "cost": "Overhead is spread over each cluster's teams by cost.",
    },
    "services": {
        "excluded": "Other AWS services, such as RDS and S3, are left out.",
        "included": "At billed prices, other AWS services go to teams by their tags and accounts.",
    },
}


def stored_policy() -> SharingPolicy:
    return SharingPolicy(**(StoredPolicy.objects.values_list("options", flat=True).first() or {}))


def policy_parameters() -> dict[str, list[str]]:
    """What a query needs beyond its defaults to count a team's costs as statements do."""
    usual = asdict(SharingPolicy())
    return {name: [value] for name, value in asdict(stored_policy()).items() if value != usual[name]}


def stated_prices() -> dict[str, list[str]]:
    """The same without the sharing, for workloads' own costs."""
    return {name: values for name, values in policy_parameters().items() if name in ("basis", "services")}


def policy_of(query: Query) -> SharingPolicy:
    return SharingPolicy(**{name: getattr(query, name) for name in CHOICES})


def change_policy(given: Mapping[str, str | None]) -> SharingPolicy:
    """An option that is not given stays as it is."""
    before = asdict(stored_policy())
    options = {name: choice(name, given.get(name) or before[name], CHOICES[name]) for name in CHOICES}
    StoredPolicy.objects.get_or_create(id=1, defaults={"options": before})  # so that the audit log has what it was
    StoredPolicy.objects.update(options=options)
    return SharingPolicy(**options)


def policy_text(policy: SharingPolicy) -> str:
    return " ".join(MEANINGS[name][value] for name, value in policy.stated.items())


def counted_text(query: Query) -> str:
    """What a team's figure holds and leaves out, as a phrase."""
    parts = {"idle": query.idle, "shared namespaces": query.shared, "overhead": query.overhead}
    held = listing(part for part, how in parts.items() if how != SEPARATE)
    left = listing(part for part, how in parts.items() if how == SEPARATE)
    services = "with other AWS services" if query.has_services else ""
    shares = held and f"with a share of {held}", left and f"without {left}"
    return ", ".join(filter(None, [PRICES[query.basis], services, *shares]))

"""Adding to an observation what only EKS knows: the control plane's tier and support, and the Fargate profiles."""

from contextlib import suppress
from typing import Any

from clusters.kube.policies import FARGATE_PROFILE
from clusters.observation import Observation
from clusters.sources.eks import Eks, tier_of
from clusters.sources.reading import Cursors
from costboard.base.aws import account_in
from costboard.base.clock import HOUR
from costboard.base.errors import UserError

SUPPORT_EVERY_S = HOUR


def add_control_plane(eks: Eks, cursors: Cursors, seen: Observation) -> None:
    if cursors.support_version != eks.version:
        cursors.support_version, cursors.extended_support, cursors.support_checked_s = eks.version, None, 0
    if seen.at_s - cursors.support_checked_s >= SUPPORT_EVERY_S:
        cursors.support_checked_s, cursors.support_note = seen.at_s, ""
        try:
            cursors.extended_support = eks.extended_support()
        except UserError as error:
            cursors.extended_support = cursors.extended_support or None  # only "extended" stays true for good
            cursors.support_note = f"Extended support goes by Costboard's calendar, as EKS could not be asked. {error}"
    seen.server_version, seen.scaling_tier = f"v{eks.version}-eks", eks.scaling_tier
    seen.extended_support, cursors.account = cursors.extended_support, eks.account
    if cursors.support_note:
        seen.notes.append(cursors.support_note)


def add_fargate_profiles(eks: Eks, seen: Observation) -> None:
    with suppress(UserError):
        seen.policies[FARGATE_PROFILE] = eks.fargate_profiles()


def tier_due(cursors: Cursors, at_s: int) -> bool:
    """Without its EKS name a cluster needs no right in AWS. So a refusal is no fault, and is seldom asked for again."""
    return cursors.tier_reported or at_s - cursors.tier_asked_s >= SUPPORT_EVERY_S


def add_tier(described: dict[str, Any] | None, cursors: Cursors, seen: Observation) -> None:
    found = described or {}
    seen.scaling_tier, cursors.eks_name = tier_of(found) if found else None, found.get("name", "")
    cursors.account = account_in(found.get("arn", "")) or cursors.account
    cursors.tier_asked_s, cursors.tier_reported = seen.at_s, bool(found)

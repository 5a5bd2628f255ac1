"""The sections of the file, in the order of an export. Each can refer to those before it."""

from typing import Any

from costboard.config.kind import Kind
from costboard.config.kinds import agreements, notifying, sources, teams

KINDS: tuple[Kind[Any], ...] = (
    sources.Clusters(),
    sources.Bills(),
    agreements.Commitments(),
    agreements.Discounts(),
    teams.Teams(),
    teams.Rules(),
    teams.Mappings(),
    teams.Policy(),
    notifying.Reports(),
    notifying.Budgets(),
    notifying.Subscriptions(),
    notifying.Webhooks(),
)

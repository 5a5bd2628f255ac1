"""A workload that can be asked for its verdict. The tables are apart, since comparisons rest on them."""

from typing import TYPE_CHECKING

from costboard.advice import tables as tables  # so that Django finds them
from costboard.ledger.models import CostedWorkload

if TYPE_CHECKING:
    from costboard.advice.comparison.verdict import Verdict


class ComparedWorkload(CostedWorkload):
    """A workload that can also be asked what it would cost a month on either platform, by its last 30 days."""

    class Meta:
        proxy = True

    def verdict(self) -> "Verdict | None":
        """None if it did not run. This waits for the comparison where no current one is stored, so pages avoid it."""
        from costboard.advice.comparison.report import current

        found = current(self.cluster).workload(self.id)
        return found.verdict if found else None

    def cost_on_fargate(self) -> int | None:
        """Nano-dollars. None if it cannot run there, or has no price."""
        verdict = self.verdict()
        return verdict.fargate if verdict else None

    def cost_on_node_groups(self) -> int | None:
        """Nano-dollars on planned nodes, with its share of idle and DaemonSets. None if it has no price."""
        verdict = self.verdict()
        return verdict.ec2.total if verdict and verdict.ec2 else None

"""What the bill falls by when less is bought, with the commitments and discounts that are held."""

from fractions import Fraction
from functools import cache

from costboard.advice.findings.finding import Freed
from costboard.base.clock import HOUR, HOURS_PER_MONTH
from costboard.ledger import shared_commitments
from costboard.ledger.calc.amortization import pooled
from costboard.ledger.models import RUN_RATE
from costboard.ledger.payers import Payer
from pricing.commitments.agreements import is_coverable
from pricing.commitments.engine import ItemUsage


class RunRate:
    """The run rate of all the clusters that share commitments. Those are owed whether or not they are used."""

    def __init__(self, payer: Payer, at_s: int, cluster_id: int = 0) -> None:
        """What is freed comes out of that cluster's account or, without one, evenly out of all."""
        agreements, periods = payer.learned_agreements(), payer.periods().filter(span_s=RUN_RATE)
        self.book = agreements.book
        purchased = shared_commitments.read_purchases(periods)[0] if agreements.commitments else {}
        self._at_s = max([at_s, *(purchases.from_s for purchases in purchased.values())])
        self._agreements, self._uses = agreements.held_from(self._at_s), pooled(purchased, agreements.sharing.accounts)
        self._account = agreements.sharing.accounts.get(cluster_id, "") if cluster_id else None
        self.saving = cache(self._saving)
        self._on_demand = cache(self._beyond_commitments)

    def _less(self, use: ItemUsage, hours: Fraction) -> ItemUsage:
        if self._account is None:
            return use._replace(hours=max(Fraction(), use.hours - hours))
        left = dict(use.by_account())
        left[self._account] = max(Fraction(), left.get(self._account, 0) - hours)
        whole = sum(left.values(), Fraction())
        return ItemUsage(whole, use.on_demand, tuple((account, own / whole) for account, own in left.items() if own))

    def _beyond_commitments(self, freed: Freed) -> Fraction:
        """For an hour."""
        agreements, uses = self._agreements, dict(self._uses)
        for item, nano in freed:
            if item not in uses and (price := agreements.book.price(item, self._at_s)) and price.nano:
                uses[item] = ItemUsage(Fraction(), price.nano)
            if use := uses.get(item):
                uses[item] = self._less(use, Fraction(nano, use.on_demand))
        uses = {item: use for item, use in uses.items() if use.hours and is_coverable(item)}
        settled = agreements.settle(uses, self._at_s, self._at_s + HOUR)
        ratios = settled.ratios()
        effective = sum(use.hours * use.on_demand * ratios.get(item, 1) for item, use in uses.items())
        drawn = sum(outcome.used for outcome in settled.outcomes)
        return effective - drawn * agreements.net_of_unused(self._at_s)

    def of_everything(self, monthly: int) -> Freed:
        """So much at list prices, taken evenly from all that commitments can cover."""
        bought = {item: use.hours * use.on_demand for item, use in self._uses.items()}
        whole = HOURS_PER_MONTH * sum(bought.values())
        return tuple((item, round(nano * monthly / whole)) for item, nano in bought.items()) if whole else ()

    def _saving(self, freed: Freed) -> int:
        """For a month. Negative amounts in `freed` are bought in addition."""
        covered = tuple((item, nano) for item, nano in freed if self._agreements.commitments and is_coverable(item))
        uncovered = (one for one in freed if one not in covered)
        hourly = sum(nano * self._agreements.net(item, self._at_s) for item, nano in uncovered)
        if covered:
            hourly += self._on_demand(()) - self._on_demand(covered)
        return round(hourly * HOURS_PER_MONTH)

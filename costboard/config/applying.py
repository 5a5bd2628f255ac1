"""Exporting the file, and applying it. A diff is an apply that is rolled back, so the two cannot disagree."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.db import transaction

from costboard.audit import actors
from costboard.base.errors import UserError
from costboard.base.grouping import grouped
from costboard.config import outcome, schema
from costboard.config.document import Document, Place, yaml_text
from costboard.config.kind import Entry, Item, Kind, Run, Standing, Stored
from costboard.config.kinds import KINDS
from costboard.config.models import Managed
from costboard.reports.bill import services
from costboard.reports.team_changes import every_team
from costboard.teams.models import ownership

Mark = tuple[str, str]  # a section, and a `Stored.id`
Entries = list[tuple[Place, Entry]]


def _marks() -> dict[Mark, bool]:
    rows = Managed.objects.exclude(section="").values_list("section", "item", "listed")
    return {(section, item): listed for section, item, listed in rows}


def export() -> str:
    marks, content = _marks(), {}
    for kind in KINDS:
        found = [one for one in kind.stored() if one.standing != Standing.PERSONAL or (kind.section, one.id) in marks]
        content[kind.section] = [one.entry for one in found] if kind.key else found[0].entry
    return yaml_text(content)


def _given(document: Document, kind: Kind[Any]) -> Entries:
    if (section := document.content.get(kind.section)) is None:
        return []
    return (
        [((kind.section, index), one) for index, one in enumerate(section)]
        if kind.key
        else [((kind.section,), section)]
    )


def _parsed(document: Document) -> dict[str, Entries]:
    schema.check(document)
    found: dict[str, Entries] = {kind.section: [] for kind in KINDS}
    faults: list[tuple[Place, str]] = []
    for kind in KINDS:
        first: dict[tuple[str, ...], Place] = {}
        for place, given in _given(document, kind):
            try:
                entry = kind.parse(given)
            except UserError as error:
                faults.append(((*place, error.field or ""), str(error)))
                continue
            if (earlier := first.setdefault(kind.key_of(entry), place)) != place and not kind.repeats:
                faults.append((place, f"This is already declared in line {document.line(earlier)}."))
            found[kind.section].append((place, entry))
    if faults:
        raise document.error(faults)
    return found


def _paired(kind: Kind[Any], entries: Entries) -> tuple[list[Item[Any]], list[Stored[Any]]]:
    """The file's items, and the stored things that are left. Of several with one key, equal ones pair first."""
    left = grouped(kind.stored(), lambda one: kind.key_of(one.entry))
    olds: dict[Place, Stored[Any]] = {}
    for exactly in (True, False):
        for place, entry in entries:
            alike = [] if place in olds else left.get(kind.key_of(entry), [])
            if old := next((one for one in alike if one.entry == entry or not exactly), None):
                olds[place] = old
                alike.remove(old)
    items = [Item(place, entry, olds.get(place)) for place, entry in entries]
    return items, [one for alike in left.values() for one in alike]


def _in_force(kind: Kind[Any], entries: Entries, run: Run) -> Iterator[tuple[Place, Entry]]:
    for place, entry, old in _paired(kind, entries)[0]:
        if not old and (reason := kind.why_passed_over(entry)):
            run.warnings.append(str(run.document.error([(place, reason)])))
        else:
            yield place, entry


def _unlisted(kind: Kind[Any], left: Sequence[Stored[Any]], run: Run) -> list[Stored[Any]]:
    """Of a section that the file lacks, only what it once had."""
    whole = kind.section in run.document.content
    return [
        one
        for one in left
        if one.standing != Standing.IMPLIED
        and ((kind.section, one.id) in run.marked or (whole and one.standing == Standing.SET_UP))
    ]


def _listed(items: Sequence[Item[Any]], run: Run) -> Iterator[str]:
    for item in items:
        if not item.old or item.old.entry != item.entry:
            raise run.document.error([(item.place, "This comes to the same as another entry, or one undoes it.")])
        yield item.old.id


def _mark(before: dict[Mark, bool], after: dict[Mark, bool]) -> None:
    for section, item in before.keys() - after.keys():
        Managed.objects.filter(section=section, item=item).delete()
    for (section, item), listed in after.items() - before.items():
        Managed.objects.update_or_create({"listed": listed}, section=section, item=item)


def _store(wanted: dict[str, Entries], run: Run) -> tuple[list[outcome.ConfigChangeJson], list[outcome.ConfigItemJson]]:
    """What changed, and what is stored and unlisted."""
    wanted = {kind.section: list(_in_force(kind, wanted[kind.section], run)) for kind in KINDS}
    marked, before = _marks(), {kind.section: list(kind.stored()) for kind in KINDS}
    run.marked = set(marked)
    for kind in sorted(KINDS, key=lambda kind: not kind.moves_members):
        items, left = _paired(kind, wanted[kind.section])
        kind.store(items, _unlisted(kind, left, run), run)
    changes: list[outcome.ConfigChangeJson] = []
    unlisted: list[outcome.ConfigItemJson] = []
    marks: dict[Mark, bool] = {}
    for kind in KINDS:
        items, left = _paired(kind, wanted[kind.section])
        listed, kept = set(_listed(items, run)), _unlisted(kind, left, run)
        changes += outcome.changes(kind, before[kind.section], list(kind.stored()), listed)
        unlisted += [outcome.named(kind, one) for one in kept]
        marks |= {(kind.section, one.id): False for one in kept if (kind.section, one.id) in marked}
        marks |= {(kind.section, item): True for item in listed}
    _mark(marked, marks)
    return changes, unlisted


def apply(
    document: Document,
    secret: Callable[[str], str],
    *,
    prune: bool,
    dry_run: bool,
    on_server: bool,
    asked_by: int | None = None,
) -> outcome.ConfigOutcomeJson:
    """Whole or not at all. `secret` gives the value of a variable that the file names."""
    wanted = _parsed(document)
    teams = {*every_team(), *services.teams(ownership()), *(entry["name"] for _, entry in wanted["teams"])}
    run = Run(document, prune, secret, on_server, asked_by, teams)
    with actors.through(actors.Via.CONFIG), transaction.atomic():
        Managed.objects.select_for_update().get_or_create(section="", item="")  # applies take turns
        before = outcome.Sharing.in_force()
        changes, unlisted = _store(wanted, run)
        after = outcome.Sharing.in_force()
        transaction.set_rollback(dry_run)
    return {
        "applied": not dry_run,
        "changes": changes,
        "unlisted": unlisted,
        **outcome.moved(before, after),
        "warnings": list(dict.fromkeys(run.warnings)),
    }

"""Where a report goes by a name or a label that one-off runs have not kept."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from clusters.records import PER_RUN
from costboard.base.warnings import AdminFix, CostWarning, WarningCode
from costboard.ledger.calc.sheets import Numbers
from costboard.reports.details import not_kept
from costboard.reports.dimensions import LABEL
from costboard.reports.grouping import Group, Grouping
from costboard.reports.models import SavedReport, distinctions_of
from costboard.reports.query import Query


def _values(query: Query, field: str, line_ids: Numbers | None) -> list[str]:
    """Those of the lines that pass the other filters."""
    others = {name: values for name, values in query.filters.items() if name != field}
    groups = Grouping(replace(query, by=(field,), filters=others), line_ids, details=True).groups
    return [value for group in groups for value in group.values if value]


def _may_hide(field: str, stored: str, wanted: Sequence[str]) -> bool:
    if stored in wanted:
        return False
    if field != "name":
        return stored == PER_RUN
    return "*" in stored and any(fnmatchcase(name, stored) for name in wanted if "*" not in name)


def missing_runs(query: Query, line_ids: Numbers | None = None) -> list[CostWarning]:
    """A warning for each filter that cannot tell whether some runs in the window pass it. The total may be too low."""
    found = not_kept(query, query.detail_filters)
    for field, values in query.filters.items():
        if not (asked := distinctions_of({field: values})):
            continue
        kept = SavedReport.kept_from_s()
        if all(one in kept and kept[one] <= query.window.start_s for one in asked):
            continue
        if any(_may_hide(field, stored, values) for stored in _values(query, field, line_ids)):
            what = field if field == "name" else f"`{field.removeprefix(LABEL)}` label"
            message = f"One-off runs that did not keep their {what} may be missing, so the cost may be higher."
            fix = "You can find single runs under Workloads. From when a report is saved, runs keep what it filters by."
            found.append(CostWarning(WarningCode.PER_RUN_LABEL, message, fix))
    return found


def merged_runs(query: Query, groups: Sequence[Group]) -> Iterator[CostWarning]:
    """A warning for each label that the query groups by, and that some runs in it have not kept."""
    yield from not_kept(query, [field for field in query.details if field not in query.filters])
    for place, field in enumerate(query.fields):
        if field.startswith(LABEL) and field not in query.filters and any(g.values[place] == PER_RUN for g in groups):
            key = field.removeprefix(LABEL)
            yield CostWarning(
                WarningCode.PER_RUN_LABEL,
                f"One-off runs that did not keep their `{key}` label share one row.",
                AdminFix(f"add `{key}` to COSTBOARD_KEEP_LABELS, if later runs should keep it"),
            )

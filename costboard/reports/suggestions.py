"""Values and label keys to offer while someone types a filter. They come through the query, so its limits hold."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from costboard.base.errors import UserError
from costboard.reports.costs import rows
from costboard.reports.dimensions import FILTERS, LABEL
from costboard.reports.grouping import Grouping
from costboard.reports.query import Query

MOST = 20


def parse_field(field: str) -> str:
    if field not in FILTERS and not (field.startswith(LABEL) and field != LABEL and "\0" not in field):
        raise UserError(f"{field!r} is not something to filter by. Use {', '.join(FILTERS)} or label:KEY.", "field")
    return field


def _matching(candidates: Iterable[str], typed: str) -> list[str]:
    """The exact match, then those that begin with what was typed, then those that hold it."""
    typed = typed.strip().casefold()
    found = [text for text in dict.fromkeys(candidates) if typed in text.casefold()]
    return sorted(found, key=lambda text: (text.casefold() != typed, not text.casefold().startswith(typed)))[:MOST]


def values(query: Query, field: str, typed: str = "") -> list[str]:
    """Those found in the window under the other filters, most expensive first."""
    others = {name: allowed for name, allowed in query.filters.items() if name != field}
    found = rows(replace(query, by=(parse_field(field),), filters=others))
    return _matching(filter(None, (row.fields[field] for row in found)), typed)


def label_keys(query: Query, typed: str = "") -> list[str]:
    """Those on anything that passes the filters, commonest first."""
    labelled = (line.labels for line in Grouping(replace(query, by=("cluster",)), details=True).shown_lines())
    counts = Counter(key for labels in labelled if labels for level in labels for key in level)
    return _matching(sorted(counts, key=lambda key: (-counts[key], key)), typed)

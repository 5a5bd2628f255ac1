import pytest
from hypothesis import given
from hypothesis import strategies as st

from costboard.base.errors import UserError
from costboard.base.money import CENT, parse_dollars, to_nano
from costboard.statements.month import Amount, Party, PartyKind, Statement, StatementLine, added
from costboard.statements.rounding import adjustments, round_lines, rounded_together

RED, BLUE = Party(PartyKind.TEAM, "red"), Party(PartyKind.TEAM, "blue")
NANOS = st.one_of(st.just(0), st.integers(0, 3 * CENT), st.integers(0, 10**15))


def test_the_largest_remainder_takes_the_spare_cent():
    thirds = [to_nano("0.333"), to_nano("0.334"), to_nano("0.333")]
    assert rounded_together(thirds) == [33 * CENT, 34 * CENT, 33 * CENT]
    assert rounded_together([to_nano("-1.006"), to_nano("1.006")]) == [-101 * CENT, 101 * CENT]


@given(st.lists(st.lists(st.tuples(NANOS, NANOS, NANOS, NANOS), max_size=6), max_size=4))
def test_printed_cells_columns_and_statements_are_each_within_a_cent(numbers):
    statements = [[StatementLine("prod", None, None, None, list(map(Amount, row))) for row in rows] for rows in numbers]
    round_lines(statements)
    for lines in statements:
        columns = Statement(Party(PartyKind.IDLE), "", lines, []).columns
        for amount in (added(columns), *columns, *(cell for line in lines for cell in line.columns)):
            assert amount.printed % CENT == 0
            assert abs(amount.printed - amount.exact) < CENT
    whole = added(line.total for lines in statements for line in lines)
    assert abs(whole.printed - whole.exact) <= CENT // 2


@given(st.lists(st.tuples(NANOS, NANOS), max_size=8))
def test_cents_never_drift_over_many_adjustments_and_a_reversal_is_exact(history):
    charged = {RED: Amount(), BLUE: Amount()}
    for red, blue in [*history, (0, 0)]:
        for _, party, amount in adjustments(0, {RED: red, BLUE: blue}, charged):
            assert amount.exact
            charged[party] = added((charged[party], amount))
        assert (charged[RED].exact, charged[BLUE].exact) == (red, blue)
        assert all(abs(amount.printed - amount.exact) < CENT for amount in charged.values())
    assert charged == {RED: (0, 0), BLUE: (0, 0)}


@pytest.mark.parametrize(
    "text", ["1234.5", " $1,234.50 ", "USD 1 234,50", "1.234,50", "1'234.500", "1234,5", "1\xa0234,5 $"]
)
def test_a_billed_amount_is_read_as_people_write_it(text):
    assert parse_dollars(text, "amount") == 1_234_500_000_000


@pytest.mark.parametrize(
    "text", ["", "1.234", "-5", "€12", "1,23,4", "1,234,56", "NaN", "1e9", "1000000000", "12,3456"]
)
def test_an_unclear_billed_amount_is_refused(text):
    with pytest.raises(UserError) as refusal:
        parse_dollars(text, "amount")
    assert refusal.value.field == "amount"


def test_the_estimated_part_is_not_printed_above_its_total():
    columns = [Amount(166 * 10**6, 16 * CENT), Amount(), Amount(), Amount()]
    line = StatementLine("prod", "shop", "Deployment", "web", columns, estimated=166 * 10**6)
    assert Statement(RED, "", [line], []).printed_estimate == 16 * CENT

import pytest
import time_machine

from tests.support.api import holder
from tests.support.two_teams import NOW_S, two_teams_for_a_day


@pytest.fixture
def shop(db):
    with time_machine.travel(NOW_S, tick=False):
        two_teams_for_a_day()
        yield holder()

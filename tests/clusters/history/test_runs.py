from clusters.history import runs
from clusters.models import Cluster
from tests.support.objects import HOUR, T0, node, upload


def test_a_query_that_is_written_once_follows_the_cluster_and_the_times_that_it_is_given(db):
    """`early` is gone midway between the snapshots."""
    upload(0, node("early"), node("steady"))
    upload(4 * HOUR, node("steady"), node("late", created=3 * HOUR))
    upload(0, node("other"), cluster="staging")
    ids = dict(Cluster.objects.values_list("name", "id"))

    def names(cluster, *span):
        return {run.facts.name for run in runs.nodes_during(ids[cluster], *span)}

    assert names("prod", T0, T0 + 3 * HOUR) == {"early", "steady"}
    assert names("prod", T0 + 2 * HOUR + 1, T0 + 3 * HOUR) == {"steady"}
    assert names("prod", *runs.OPEN) == {"steady", "late"}
    assert names("staging", *runs.OPEN) == {"other"}

"""Connecting to a cluster. Credentials are fetched anew each time, and nothing is shared between clusters."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from clusters.models import Access, Cluster
from clusters.sources import credentials
from clusters.sources.api_server import Api, Transport
from clusters.sources.eks import Eks
from clusters.sources.kubeconfig import Kubeconfig


@contextmanager
def connect(cluster: Cluster) -> Iterator[tuple[Api, Eks | None]]:
    eks = Eks(cluster.eks_name, cluster.region, cluster.role_arn) if cluster.access == Access.EKS else None

    def sign_in() -> Transport:
        if cluster.access == Access.IN_CLUSTER:
            return credentials.as_service_account()
        return credentials.as_context(eks.context() if eks else Kubeconfig(cluster.kubeconfig).context(cluster.context))

    with closing(Api(sign_in)) as api:
        yield api, eks

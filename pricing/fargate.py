"""Which size Fargate gives a pod, and so what it is billed for."""

from functools import lru_cache
from typing import NamedTuple

MIB = 2**20
GIB = 2**30

MINIMUM_BILLED_S = 60
FREE_STORAGE_GIB = 20
MAX_STORAGE_GIB = 175

# AWS leaves these two open, and each takes the costlier reading. "256 MB" is taken as 256 MiB. For
# storage the one documented point is that a request of 100 GiB provisions 115.
SYSTEM_MEMORY_BYTES = 256 * MIB
STORAGE_OVERHEAD_PERCENT = 15


class Size(NamedTuple):
    cpu_millicores: int
    memory_mib: int

    def __str__(self) -> str:
        return f"{self.cpu_millicores / 1000:g} vCPU / {self.memory_mib / 1024:g} GB"


_MEMORY_MIB = {
    250: (512, 1024, 2048),
    500: range(1024, 4 * 1024 + 1, 1024),
    1000: range(2 * 1024, 8 * 1024 + 1, 1024),
    2000: range(4 * 1024, 16 * 1024 + 1, 1024),
    4000: range(8 * 1024, 30 * 1024 + 1, 1024),
    8000: range(16 * 1024, 60 * 1024 + 1, 4096),
    16000: range(32 * 1024, 120 * 1024 + 1, 8192),
}
SIZES = tuple(Size(cpu, memory) for cpu, memories in _MEMORY_MIB.items() for memory in memories)


@lru_cache(maxsize=1024)
def size_for(cpu_millicores: int, memory_bytes: int) -> Size | None:
    """The first size that holds the requests and the system's share, or None if none does."""
    needed_bytes = memory_bytes + SYSTEM_MEMORY_BYTES
    fitting = (s for s in SIZES if s.cpu_millicores >= cpu_millicores and s.memory_mib * MIB >= needed_bytes)
    return next(fitting, None)


def billed_storage_gib(requested_bytes: int) -> int:
    """Ephemeral storage beyond what every pod gets free."""
    if requested_bytes <= FREE_STORAGE_GIB * GIB:
        return 0
    return -(-requested_bytes * (100 + STORAGE_OVERHEAD_PERCENT) // (100 * GIB)) - FREE_STORAGE_GIB


class FargateRates(NamedTuple):
    """Nano-dollars for an hour of one vCPU, one GB of memory and one GB of extra storage."""

    vcpu: int
    memory_gb: int
    storage_gb: int = 0

    def hourly(self, cpu_millicores: int, memory_bytes: int, storage_gib: int = 0) -> tuple[int, int, int]:
        return (
            self.vcpu * cpu_millicores // 1000,
            self.memory_gb * memory_bytes // GIB,
            self.storage_gb * storage_gib,
        )

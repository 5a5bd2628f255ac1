"""The labels that a node carries because of its instance type and where it runs."""

import re
from functools import lru_cache

from pricing.items import InstanceShape

ZONE_KEYS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone")
ZONE_ID = "topology.k8s.aws/zone-id"
HOSTNAME = "kubernetes.io/hostname"
NEURON_MAKERS = ("aws", "annapurna")

_PREFIXES = ("karpenter.k8s.aws/instance-", "eks.amazonaws.com/instance-")  # Karpenter's and Auto Mode's
_DEVICES = [f"{kind}-{fact}" for kind in ("gpu", "accelerator") for fact in ("name", "manufacturer", "count")]
_ATTRIBUTES = ["category", "generation", "family", "size", "cpu", "cpu-manufacturer", "memory", "hypervisor"]
_NAME = re.compile(r"([a-z]+)(?:-\d+tb)?(\d+)")

OS_KEYS = ("kubernetes.io/os", "beta.kubernetes.io/os")
ARCH_KEYS = ("kubernetes.io/arch", "beta.kubernetes.io/arch")
_NAME_KEYS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
_NVIDIA = "nvidia.com/gpu.present"

# Every key that `type_labels` decides, by its value or by its absence.
TYPE_KEYS = frozenset(
    [*OS_KEYS, *ARCH_KEYS, *_NAME_KEYS, _NVIDIA]
    + [prefix + name for prefix in _PREFIXES for name in (*_ATTRIBUTES, *_DEVICES, "local-nvme", "capability-flex")]
)


@lru_cache(maxsize=4096)
def type_labels(shape: InstanceShape, os: str = "linux") -> dict[str, str]:
    family, _, size = shape.name.partition(".")
    named = _NAME.match(family)
    device = "accelerator" if shape.gpu_maker in (*NEURON_MAKERS, "qualcomm") else "gpu"
    # Of the Xen types, only these have NVMe disks.
    nvme = shape.hypervisor != "xen" or family in ("i3", "f1")
    attributes = {
        "category": named and named[1],
        "generation": named and named[2],
        "family": family,
        "size": size,
        "cpu": shape.vcpus,
        "cpu-manufacturer": shape.cpu_maker,
        "memory": shape.memory_mib,
        "hypervisor": shape.hypervisor,
        "local-nvme": nvme and shape.local_disk_gb,
        "capability-flex": "true" if "-flex" in family else "false",
        f"{device}-name": shape.gpu_model.replace(" ", "-"),
        f"{device}-manufacturer": "aws" if shape.gpu_maker in NEURON_MAKERS else shape.gpu_maker,
        f"{device}-count": shape.gpus,
    }
    return {
        **dict.fromkeys(OS_KEYS, os),
        **dict.fromkeys(ARCH_KEYS, shape.arch),
        **dict.fromkeys(_NAME_KEYS, shape.name),
        **({_NVIDIA: "true"} if shape.gpu_maker == "nvidia" else {}),
        **{prefix + name: str(value) for prefix in _PREFIXES for name, value in attributes.items() if value},
    }


def market_labels(region: str, capacity_type: str) -> dict[str, str]:
    return {
        "topology.kubernetes.io/region": region,
        "failure-domain.beta.kubernetes.io/region": region,
        "karpenter.sh/capacity-type": capacity_type,
        "eks.amazonaws.com/capacityType": capacity_type.upper().replace("-", "_"),
    }


def is_unknown(key: str) -> bool:
    """Whether the label is a fact about a machine that an `InstanceShape` does not hold, such as its bandwidth."""
    return key not in TYPE_KEYS and (key.startswith(_PREFIXES) or key in (HOSTNAME, ZONE_ID))

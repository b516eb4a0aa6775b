"""Every race, by name."""

from workloads import arrays, blocks

ALL = {workload.name: workload for module in (arrays, blocks) for workload in module.WORKLOADS}

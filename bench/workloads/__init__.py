"""Every race, by name."""

from workloads import arrays, blocks, frames

ALL = {
    workload.name: workload for module in (arrays, blocks, frames) for workload in module.WORKLOADS
}

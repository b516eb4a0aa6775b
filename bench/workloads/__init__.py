"""Every race, by name."""

from workloads import arrays, blocks, frames, inference

ALL = {
    workload.name: workload
    for module in (arrays, blocks, frames, inference)
    for workload in module.WORKLOADS
}

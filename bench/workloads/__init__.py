"""Every race, by name."""

from workloads import arrays, blocks, estimators, frames, inference, penalised, scale

ALL = {
    workload.name: workload
    for module in (arrays, blocks, frames, inference, penalised, estimators, scale)
    for workload in module.WORKLOADS
}

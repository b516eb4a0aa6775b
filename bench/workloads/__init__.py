"""Every race, by name."""

from workloads import arrays, blocks, corners, estimators, frames, inference, penalised, scale

ALL = {
    workload.name: workload
    for module in (arrays, blocks, frames, inference, corners, penalised, estimators, scale)
    for workload in module.WORKLOADS
}

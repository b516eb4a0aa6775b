"""Every race, by name."""

from workloads import (
    analysis,
    arrays,
    blocks,
    corners,
    estimators,
    families,
    frames,
    inference,
    many,
    penalised,
    scale,
)

ALL = {
    workload.name: workload
    for module in (
        arrays,
        blocks,
        frames,
        inference,
        corners,
        penalised,
        estimators,
        many,
        families,
        analysis,
        scale,
    )
    for workload in module.WORKLOADS
}

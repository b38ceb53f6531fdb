"""Every workload, by family: what vaquita runs, and who competes. What the peers run is in `peers`."""

from . import alphas, asof, engines, factors, files, scripts, sql, storage, text

AS_OF = "as-of join"
FAMILIES = {
    AS_OF: asof.WORKLOADS,
    "engines": engines.WORKLOADS,
    "SQL": sql.WORKLOADS,
    "storage": storage.WORKLOADS,
    "files": files.WORKLOADS,
    "text and time": text.WORKLOADS,
    "factors and indicators": factors.WORKLOADS,
    "alphas": alphas.WORKLOADS,
    "scripts": scripts.WORKLOADS,
}
WORKLOADS = {workload.name: workload for members in FAMILIES.values() for workload in members}

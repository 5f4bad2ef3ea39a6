"""How many workers repay their start-up."""

import math
from dataclasses import dataclass

MOST_WORKERS = 16


@dataclass(frozen=True, slots=True)
class Load:
    workers: int
    """Ready or starting."""
    ready: int
    per_worker: int
    backlog: int
    """Cases not yet begun."""
    case_s: float
    startup_s: float
    stalled_s: float
    """Since a case last began."""
    busy_cores: float
    """What the ready workers use."""
    cores: int
    room: int
    """How many more workers memory and disk can hold."""


def workers_wanted(load: Load) -> int:
    work_s = load.backlog * load.case_s / load.per_worker
    # With n workers the backlog takes work_s / n. Stop when a newcomer would find little left.
    repaid = int(work_s / (2 * max(load.startup_s, 0.02)))
    if load.stalled_s > max(load.startup_s, 0.25):  # Long cases hold every worker.
        repaid = max(repaid, load.ready + 1)
    # Workers beyond what the cores can serve only make each case slower, and risk false timeouts.
    served = int(load.ready * 0.9 * load.cores / max(load.busy_cores, 0.01))
    needed = load.ready + math.ceil(load.backlog / load.per_worker)
    return min(repaid, max(served, load.cores), needed, load.workers + load.room, MOST_WORKERS)

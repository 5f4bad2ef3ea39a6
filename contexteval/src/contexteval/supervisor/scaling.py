"""How many workers repay their start-up."""

import math
from dataclasses import dataclass

MOST_WORKERS = 16
_HANDLING_S = 0.0005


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

    @property
    def work_s(self) -> float:
        """With n workers the backlog takes an nth of this."""
        return self.backlog * self.case_s / self.per_worker

    @property
    def stalled(self) -> bool:
        """Long cases hold every worker."""
        return self.stalled_s > max(self.startup_s, 0.25)


def is_too_late(load: Load) -> bool:
    """Even if --workers allows one more, its start would only take a core from the last cases."""
    crowded = load.ready >= 4 * load.cores
    return crowded and not load.stalled and load.work_s / load.workers < 2 * load.startup_s


def workers_wanted(load: Load) -> int:
    # Stop when a newcomer would find little left.
    repaid = int(load.work_s / (2 * max(load.startup_s, 0.02)))
    if load.stalled:
        repaid = max(repaid, load.ready + 1)
    # Workers beyond what the cores can serve only make each case slower, and risk false timeouts.
    served = int(load.ready * 0.9 * load.cores / max(load.busy_cores, 0.01))
    needed = load.ready + math.ceil(load.backlog / load.per_worker)
    # With instant cases the orchestrator is the limit, and more workers only take its core.
    fed = max(2, int(load.case_s / _HANDLING_S), load.ready + load.stalled)
    useful = min(repaid, max(served, load.cores), needed, fed)
    return min(useful, load.workers + load.room, MOST_WORKERS)

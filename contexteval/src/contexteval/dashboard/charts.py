"""The geometry of the charts, which the templates draw as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from contexteval import stats
from contexteval.dashboard.overview import Overview, Totals
from contexteval.records.experiments import Row
from contexteval.words import money

_MOST_TREND_RUNS = 40
_MOST_TICKS = 10
_USUAL_KS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    """From 0 to 1, as is `y`."""
    y: float
    title: str
    label: str = ""
    interval: tuple[float, float] | None = None
    link: str = ""
    kind: str = ""


@dataclass(frozen=True, slots=True)
class Chart:
    """The vertical axis is always a share, from 0 to 100%."""

    axis: str
    points: list[Point]
    ticks: list[tuple[float, str]]
    line: list[tuple[float, float]]


def trend(runs: Sequence[Totals]) -> Chart:
    """`runs` have an accuracy, and come newest first."""
    points = []
    shown = runs[:_MOST_TREND_RUNS][::-1]
    for index, it in enumerate(shown):
        share, run = it.accuracy or 0.0, it.run
        cases = math.ceil(it.tally.finished / run.settings.repeat)
        points.append(
            Point(
                (index + 0.5) / len(shown),
                share,
                f"Run {run.id}: {share:.1%} of {cases:,} cases",
                f"{share:.0%}" if it is shown[-1] or len(shown) <= _MOST_TICKS else "",
                stats.wilson(share, cases),
                f"/runs/{run.id}",
            )
        )
    ticks = [(point.x, str(it.run.id)) for point, it in zip(points, shown, strict=True)]
    every = math.ceil(len(ticks) / _MOST_TICKS)
    return Chart("run", points, ticks[::-every], [(it.x, it.y) for it in points])


def recall(overview: Overview) -> Chart:
    """Steps, on a logarithmic axis: the evidence may rank in the hundreds."""
    last = max(overview.recall[-1].k, 2)

    def x(k: int) -> float:
        return 0.04 + 0.92 * math.log(k) / math.log(last)

    points, line = [], list[tuple[float, float]]()
    for it in overview.recall:
        now = it.k == overview.top_k
        label = f"{it.share:.0%}" if now or it.k in (1, last) or last <= 6 else ""
        title = f"Recall at {it.k}: {it.share:.1%} ({it.cases:,} cases)"
        points.append(Point(x(it.k), it.share, title, label + " now" * now, kind="now" * now))
        line += [(x(it.k), height) for _, height in line[-1:]] + [(x(it.k), it.share)]
    ks = range(1, last + 1) if last <= 8 else [k for k in _USUAL_KS if k <= last]
    return Chart("k", points, [(x(k), str(k)) for k in ks], line)


def tradeoffs(rows: Sequence[Row]) -> list[Chart]:
    """Accuracy against tokens, and against cost where every row has one."""
    rows = [it for it in rows if it.accuracy is not None]
    rows = [it for it in rows if not (it.comparison and it.comparison.verdict == "not_applied")]
    axes: list[tuple[str, list[float | None], Callable[[float], str]]] = [
        ("input tokens per answer", [it.input_tokens for it in rows], "{:,g}".format),
        ("cost per 1,000 answers", [it.cost and it.cost * 1000 for it in rows], money),
    ]
    return [
        _scatter(name, rows, [it or 0.0 for it in values], written)
        for name, values, written in axes
        if any(values) and None not in values
    ]


def _scatter(
    axis: str, rows: Sequence[Row], values: Sequence[float], written: Callable[[float], str]
) -> Chart:
    unit = 10 ** math.floor(math.log10(max(values) / 4))
    step = next(unit * it for it in (1, 2, 5, 10) if unit * it * 5 >= max(values) * 1.1)
    count = math.ceil(max(values) * 1.1 / step)
    points = [
        Point(
            value / (step * count),
            row.accuracy or 0.0,
            f"{row.label}: {row.accuracy:.1%}, {written(float(f'{value:.3g}'))} {axis}",
            row.label if len(rows) <= 4 and len(row.label) <= 24 else f"run {row.run}",
            row.interval,
            f"/runs/{row.run}",
            row.comparison.verdict if row.comparison else "baseline",
        )
        for row, value in zip(rows, values, strict=True)
    ]
    return Chart(axis, points, [(at / count, written(at * step)) for at in range(count + 1)], [])

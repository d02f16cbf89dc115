"""Timing contenders in turns, so that a busy moment hits them all alike."""

import time
from collections.abc import Callable, Mapping
from statistics import median


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(measures: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    def settled(measure: Callable[[], float]) -> float:
        time.sleep(0.1)  # the last contender's idle threads spin for a while
        return measure()

    taken = [[settled(measure) for measure in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, map(median, zip(*taken, strict=True)), strict=True))


def warm_seconds(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median time of each, after one run that is not counted."""
    for work in contenders.values():
        work()
    return medians({name: lambda work=work: timed(work) for name, work in contenders.items()}, rounds)


def compare(case: str, seconds: Mapping[str, float], count: int | None = None) -> None:
    """Print times, or with ``count`` rates, and how many times as fast as each of the others the first is."""
    ours = next(iter(seconds.values()))
    print(case)
    for index, (name, taken) in enumerate(seconds.items()):
        figure = f"{count / taken:,.1f} a second" if count else f"{taken * 1000:,.0f} ms"
        print(f"  {name}: {figure}" + (f" ({taken / ours:.2f}x)" if index else ""), flush=True)

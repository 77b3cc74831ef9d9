"""Timing and printing, for every benchmark."""

import time
from collections.abc import Callable


def best_seconds(*calls: Callable[[], object], seconds: float = 0.5, rounds: int = 3) -> list[float]:
    """The shortest time of each call, after a warm-up. Calls take turns, so that all meet the same noise."""
    for call in calls:
        call()
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            deadline, now = time.perf_counter() + seconds / rounds, 0.0
            while now < deadline:
                start = time.perf_counter()
                call()
                now = time.perf_counter()
                best[index] = min(best[index], now - start)
    return best


def show(case: str, ours: str, peer: str, target: str, met: bool) -> None:
    print(f"{case:<40} {ours:<22} {peer:<36} {target:<24} {'met' if met else 'MISSED'}", flush=True)


def show_ratio(case: str, ours: float, peer_name: str, peer: float, target: float) -> None:
    """For times and gaps: the peer's figure must be `target` times ours."""
    ratio = peer / ours
    show(case, f"{ours:.3g}", f"{peer_name} {peer:.3g}", f"{ratio:.1f}x, target {target:g}x", ratio >= target)

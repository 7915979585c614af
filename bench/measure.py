"""Readings of a process, and how results are printed."""

import re
import time
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families


def memory_mib(pid, field="VmHWM"):
    """The peak of resident memory, or with VmRSS the present amount."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def seconds_until(predicate, timeout=600, every=0.02):
    started = time.monotonic()
    while not predicate():
        if time.monotonic() - started > timeout:
            raise TimeoutError(f"not within {timeout} s")
        time.sleep(every)
    return time.monotonic() - started


def worst_stall(run):
    """The bound of the highest bucket that holds a sample."""
    families = text_string_to_metric_families(run.get("/metrics")[1])
    lags = next(family for family in families if family.name == "podsweep_event_loop_lag_seconds")
    buckets = {float(sample.labels["le"]): sample.value for sample in lags.samples if "le" in sample.labels}
    worst = min(bound for bound, count in buckets.items() if count == max(buckets.values()))
    return f"under {1000 * worst:.0f} ms"


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def table(title, headings, rows):
    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    print(f"\n### {title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(cell, row))} |", flush=True)

"""Prometheus metrics. No label ever holds a pod's name."""

import asyncio
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from queues.retries import RetryingQueue
from queues.turns import GroupOf

_FAST = (0.0001, 0.001, 0.01, 0.1, 1, 10, 100, 1000)
_REQUESTS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)
LATENESS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300, 1800, 7200)

_LAG_EVERY = 0.1

# A counter's series last as long as the process, while some clusters make a namespace for every build.
MOST_NAMESPACES = 500
OTHER_NAMESPACES = "_other"  # no namespace can have this name

Samples = Callable[[], Iterable[tuple[Sequence[str], float]]]


class _Sampled(Collector):
    """A gauge that is read at each scrape, so that its series go when what they count does."""

    def __init__(self, name: str, help_text: str, labels: Sequence[str], samples: Samples) -> None:
        self._name, self._help, self._labels, self._samples = name, help_text, labels, samples

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(self._name, self._help, labels=self._labels)
        for values, amount in self._samples():
            family.add_metric(values, amount)
        yield family


class _ByNamespace(Counter):
    """A counter whose last label is a namespace. Past a number of them, new ones share a series."""

    @cached_property
    def _named(self) -> set[str]:
        return set()

    def labels(self, *values: Any, **_: Any) -> Self:
        *rest, namespace = values
        if len(self._named) < MOST_NAMESPACES:
            self._named.add(namespace)
        return super().labels(*rest, namespace if namespace in self._named else OTHER_NAMESPACES)


class _QueueObserver:
    def __init__(self, metrics: "Metrics", name: str) -> None:
        self._adds, self._retries = metrics.queue_adds.labels(name), metrics.queue_retries.labels(name)
        self._waits, self._work = metrics.queue_waits.labels(name), metrics.queue_work.labels(name)

    def added(self) -> None:
        self._adds.inc()

    def started(self, waited: float) -> None:
        self._waits.observe(waited)

    def finished(self, took: float) -> None:
        self._work.observe(took)

    def retried(self) -> None:
        self._retries.inc()


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.queues: dict[str, RetryingQueue[Any]] = {}

        self.writes = self.counter("podsweep_writes", "Writes to pods and Services.", "write", "result")
        for write in ("delete", "evict"):
            self.writes.labels(write, "ok")  # from 0, so that an alert on its increase sees the first burst
        self.errors = self.counter("podsweep_errors", "Failures that are retried.", "queue", "error")
        self.loop_lag = self.histogram(
            "podsweep_event_loop_lag_seconds", "How late the event loop runs a timer.", LATENESS[:9]
        )
        self._requests = self.counter("rest_client_requests", "API requests.", "code", "method", "host")
        self._durations = self.histogram(
            "rest_client_request_duration_seconds", "Time of API requests.", _REQUESTS, "verb", "host"
        )
        self.host = ""
        self.brakes: dict[str, Callable[[], bool]] = {}
        self.sampled(
            "podsweep_brake",
            "1 while a brake holds.",
            ["brake"],
            lambda: (([name], holds()) for name, holds in self.brakes.items()),
        )

        self.queue_adds = self.counter("workqueue_adds", "Keys added.", "name")
        self.queue_retries = self.counter("workqueue_retries", "Keys retried after a failure.", "name")
        self.queue_waits = self.histogram(
            "workqueue_queue_duration_seconds", "Time in the queue.", _FAST, "name"
        )
        self.queue_work = self.histogram(
            "workqueue_work_duration_seconds", "Time of the work.", _FAST, "name"
        )
        self._per_queue("workqueue_depth", "Keys that are ready.", len)
        self._per_queue(
            "workqueue_unfinished_work_seconds",
            "Time spent on keys in flight.",
            lambda q: sum(q.in_flight_seconds()),
        )
        self._per_queue(
            "workqueue_longest_running_processor_seconds",
            "Time spent on the oldest key in flight.",
            lambda q: max(q.in_flight_seconds(), default=0.0),
        )

    def counter(self, name: str, help_text: str, *labels: str) -> Counter:
        kind = _ByNamespace if labels[-1:] == ("namespace",) else Counter
        return kind(name, help_text, labels, registry=self.registry)

    def sampled(self, name: str, help_text: str, labels: Sequence[str], samples: Samples) -> None:
        self.registry.register(_Sampled(name, help_text, labels, samples))

    def tally(
        self, name: str, help_text: str, labels: Sequence[str], count: Callable[[], Tally[tuple[str, ...]]]
    ) -> None:
        self.sampled(name, help_text, labels, lambda: count().items())

    def queue(self, name: str, namespace_of: GroupOf[Any]) -> RetryingQueue[Any]:
        """A new queue that reports under this name, and in which namespaces take turns."""
        self.queues[name] = RetryingQueue(_QueueObserver(self, name), namespace_of)
        return self.queues[name]

    def observe_request(self, method: str, code: str, seconds: float) -> None:
        self._requests.labels(code, method, self.host).inc()
        self._durations.labels(method, self.host).observe(seconds)

    async def measure_loop_lag(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            due = loop.time() + _LAG_EVERY
            await asyncio.sleep(_LAG_EVERY)
            self.loop_lag.observe(max(0.0, loop.time() - due))

    def histogram(self, name: str, help_text: str, buckets: Sequence[float], *labels: str) -> Histogram:
        return Histogram(name, help_text, labels, registry=self.registry, buckets=buckets)

    def _per_queue(self, name: str, help_text: str, read: Callable[[RetryingQueue[Any]], float]) -> None:
        self.sampled(
            name, help_text, ["name"], lambda: (([n], read(queue)) for n, queue in self.queues.items())
        )

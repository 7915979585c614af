"""How often a gang is stepped while its members keep changing. A dry-run rule of labels needs no server."""

import asyncio
import itertools
import time

import orjson
import pytest

from controller.cache.cache import Cache
from controller.reconcile.gangs import GangReconciler
from controller.reconcile.writer import Active, Mode, Writer, new_quota
from controller.telemetry.gangs import GangReporter
from controller.telemetry.metrics import Metrics
from policies.records.pod import PODS
from policies.store.cluster import Cluster
from tests.decisions.world import pod, policy
from tests.gangs.simulation import gang_rule

pytestmark = pytest.mark.looptime

PODS_IN_GANG, GAP = 100, 0.01


@pytest.mark.parametrize(("cost", "steps"), [(0.001, PODS_IN_GANG), (0.05, 4), (10, 2)])
async def test_events_share_a_costly_step_and_none_is_lost(monkeypatch, cost, steps):
    readings = itertools.count()
    monkeypatch.setattr(time, "thread_time", lambda: next(readings) * cost)
    rule = gang_rule({"kinds": ["label"], "label": "gang", "minAvailable": PODS_IN_GANG}, dryRun=True)
    metrics, cluster = Metrics(), Cluster(state_namespace="podsweep")
    cluster.pods.doubt = None
    cache = Cache(None, cluster, (), None, None)
    writer = Writer(
        None, Active(policy(rule), "", Mode.ENFORCING), 0, 1, cache.is_synced_for, new_quota(), None
    )
    gangs = GangReconciler(None, cache, writer, metrics, GangReporter(metrics, None, None), ())
    gangs.policy_changed()
    running = asyncio.create_task(gangs.run())
    for index in range(PODS_IN_GANG):
        record = PODS.decode(orjson.dumps(pod(f"pod-{index}", labels={"gang": "big"}, owner=None)))
        cache.changed(PODS, record.key, cluster.swap(cluster.pods, record.key, record), urgent=True)
        await asyncio.sleep(GAP)
    while not gangs.idle:  # noqa: ASYNC110 (as `--once` does)
        await asyncio.sleep(GAP)
    gangs.shut_down()
    await running
    assert (
        metrics.registry.get_sample_value("podsweep_dry_run_gangs", {"rule": "gangs", "state": "Armed"}) == 1
    )
    # One more step follows the record's change.
    assert steps <= next(readings) // 2 <= steps + 1

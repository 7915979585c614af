"""Which keys an event wakes. This needs no server."""

import asyncio
from unittest.mock import Mock

import pytest

from controller.reconcile.lines import Lines
from controller.reconcile.reconciler import Reconciler
from controller.telemetry.metrics import Metrics
from policies.store.topics import Identified
from policies.store.view import View


def test_only_the_first_in_line_follows_and_it_wakes_the_next_when_it_leaves():
    lines = Lines((woken := []).append)
    assert [lines.stand(key, ["web"]) for key in "abca"] == [True, False, False, True]
    assert lines.stand("a", [], keeps_place=True)
    assert not lines.stand("b", [])
    assert woken == []
    assert not lines.stand("a", [])
    assert woken == ["c"]
    lines.stand("c", [])
    assert (lines._keys, lines._lines) == ({}, {})


class Reader(Reconciler):
    changed = policy_changed = judge = write = None
    namespace_of = staticmethod(lambda _: "")


@pytest.mark.looptime
async def test_a_flapping_object_that_many_pods_read_builds_no_backlog():
    reader, view, owners = Reader("pods", 1, Mock(), Mock(), Metrics()), View(None), "ab"
    for key in range(2000):
        view.reads = [Identified(owners[key % 2])]
        reader.follow(key, view, None)
    for owner in "a" * 100 + "b" * 100:
        reader.announce([Identified(owner)], urgent=True)
    assert len(reader._crowd) == 1000
    await asyncio.sleep(1)
    assert len(reader.judging) == 2000

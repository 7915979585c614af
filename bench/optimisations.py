"""What each optimisation is worth: podsweep with it and without it, in turns."""

from bench.contenders import CRASH_LOOPS
from bench.measure import table
from bench.race import medians
from bench.stage import ordinary_pod, stage
from tests.run.scene import EAGER, policy


def _patched(module, change, *rules):
    """A podsweep that makes this change to one of its modules as it starts."""
    code = f"import {module} as module\n{change}"
    return lambda on, _: (
        on.podsweep.start(
            policy(*rules, labelOverdue=False), "--qps", 0, env=on.podsweep.preloading(code)
        ).process
    )


def _compare(title, results, fields):
    base = next(iter(results.values()))
    rows = [
        [name, *(cell for f in fields for cell in (getattr(r, f), getattr(r, f) / getattr(base, f)))]
        for name, r in results.items()
    ]
    table(title, ["", *(cell for heading in fields.values() for cell in (heading, "Ratio"))], rows)


def headstart(rounds):
    """The first removal beside 20,000 running pods, with and without listing finished pods first."""
    changes = {"with": "", "without": "module.Watches._list_finished = lambda *_: module.asyncio.sleep(0)"}
    entrants = {
        name: _patched("controller.cache.watches", change, EAGER, CRASH_LOOPS)
        for name, change in changes.items()
    }
    with stage() as on:
        running = on.namespace()
        on.fill(running, 20_000, lambda number: ordinary_pod(number, running))
        results = medians(on, entrants, rounds, count=50)
    _compare(
        "The head start", results, {"first": "First removal, s", "first_cpu": "Server and own CPU by then, s"}
    )


def ranking(rounds):
    """Drain 2,000 pods of one owner under `keepAtMost`, updating the ranking or making it anew."""
    changes = {"updated": "", "made anew": "module.Ranking.update = lambda self, *_: self.refill()"}
    rule = {"finished": {"after": "7d", "keepAtMost": 1}}
    entrants = {name: _patched("policies.store.ranking", change, rule) for name, change in changes.items()}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}
    with stage() as on:
        results = medians(on, entrants, rounds, owner=owner)
    costs = {"rate": "Pods a second", "server_ms": "Server CPU, ms a pod", "own_ms": "Own CPU, ms a pod"}
    _compare("The ranking of an owner's pods", results, costs)

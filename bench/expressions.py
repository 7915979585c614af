"""What `when` costs at the largest supported size."""

from statistics import median

from bench.contenders import CRASH_LOOPS
from bench.measure import cpu_seconds, memory_mib, seconds_until, table, worst_stall
from bench.scale import RUNNING, WAITING, fill_largest, judged
from bench.stage import stage
from tests.run.scene import policy

# Both are true of every pod, so that all policies do the same. The first reads something else of each pod.
_BY_NAME = "object.metadata.name.startsWith('pod-')"
_BY_CONTAINER = (
    "!object.spec.containers.exists(c, has(c.resources.limits) && 'example.com/gpu' in c.resources.limits)"
)


def _policy(*expressions):
    keys = [{"when": each} for each in expressions] or [{}, {}]
    return policy({"finished": {"after": "7d"}} | keys[0], CRASH_LOOPS | keys[1])


def _edit(run):
    decided = run.metric("podsweep_decisions_total")
    run.set_policy(_policy(f"{_BY_NAME} && true", _BY_CONTAINER))
    seconds_until(lambda: run.metric("podsweep_decisions_total") > decided, every=0.2)
    seconds_until(lambda: judged(run), every=0.5)


def expressions(rounds):
    """150,000 pods without `when`, and with two expressions."""
    policies = {"None": _policy(), "Two": _policy(_BY_NAME, _BY_CONTAINER)}
    readings = {name: [] for name in policies}
    with stage() as on:
        fill_largest(on, policies["None"])
        for turn in range(rounds):
            for name, rules in policies.items():
                # Or each start would also be a change of policy.
                on.admin.delete("/api/v1/namespaces/default/configmaps/podsweep-state")
                run = on.podsweep.start(rules)
                pid, seconds = run.process.pid, seconds_until(lambda run=run: judged(run), every=0.5)
                readings[name].append((seconds, cpu_seconds(pid), memory_mib(pid)))
                if (turn, name) == (rounds - 1, "Two"):
                    edit = seconds_until(lambda run=run: _edit(run) or True)
                    after = [
                        edit,
                        cpu_seconds(pid) - readings[name][-1][1],
                        memory_mib(pid),
                        worst_stall(run),
                    ]
                run.kill()
    none, two = ([median(column) for column in zip(*rows, strict=True)] for rows in readings.values())
    rows = [["None", *none], ["Two", *two], ["Ratio", *(b / a for a, b in zip(none, two, strict=True))]]
    table(f"{WAITING + RUNNING:,} pods", ["Expressions", "Start, s", "Own CPU, s", "Peak MiB"], rows)
    table("An edit of an expression", ["Seconds", "Own CPU, s", "Peak MiB", "Longest stall"], [after])

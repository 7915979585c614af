"""`plan -o json`: one document, with one object on each line."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator

from controller.cli.views.plan_report import Report
from controller.plan.plan import Entry, Plan
from controller.terminal import Screen
from policies.base.times import format_time
from policies.decision.changes import change_of
from policies.formats.policy.dump import policy_hash
from policies.records.base import Record
from policies.spec.verdict import Verdict

Fields = dict[str, object]

# Unlike orjson, it escapes all that is not printable ASCII, so the output is safe on a terminal.
_encode = json.JSONEncoder(check_circular=False).encode


def _time(instant: float | None) -> str | None:
    return None if instant is None else format_time(instant)


def _verdict(verdict: Verdict) -> Fields:
    return {
        "action": verdict.action,
        "rule": verdict.rule,
        "due": _time(verdict.due),
        "reason": verdict.reason,
        "cause": verdict.cause,
    }


def _fate(entry: Entry, plan: Plan) -> Fields:
    record, verdict = entry
    first = plan.labelled_first.get(plan.name_of(record))
    return _verdict(first) | {"then": _verdict(verdict)} if first else _verdict(verdict)


def _named(record: Record, fate: Fields) -> Fields:
    return {"namespace": record.namespace, "name": record.name, **fate}


def _entries(plan: Plan, old_plan: Plan | None, which: Callable[[Plan], list[Entry]]) -> Iterator[Fields]:
    for place, new in enumerate(which(plan)):
        fields = _named(new.record, _fate(new, plan))
        if kind := plan.job_kinds.get(new.record.uid):
            fields = {"kind": kind, **fields}
        elif stuck := plan.stuck.get(new.record.key):
            fields["stuck"] = {"reason": stuck.on, "finalizers": stuck.finalizers}
        if dry_runs := new.verdict.dry_runs:
            fields["dryRun"] = [_verdict(dry_run) for dry_run in dry_runs]
        if old_plan:
            old = which(old_plan)[place]
            change = change_of(old_plan.own(old), plan.own(new), plan.at)
            fields |= {"change": change, "before": _fate(old, old_plan)}
        yield fields


def _array(key: str, items: Iterable[Fields]) -> Iterator[str]:
    yield f',\n"{key}": ['
    separator = "\n"
    for item in items:
        yield f"{separator}  {_encode(item)}"
        separator = ",\n"
    yield "]" if separator == "\n" else "\n]"


def print_json(report: Report) -> None:
    plan, chosen, errors = report.plan, report.chosen, Screen(errors=True)
    for line in (f"Policy: {chosen}", *report.notes):
        errors.text(line)
    policy = {"source": chosen.source, "hash": policy_hash(chosen.policy), "paused": chosen.paused}
    write = sys.stdout.writelines
    write([f'{{\n"at": {_encode(_time(plan.at))},\n"policy": {_encode(policy)},\n'])
    brakes = {
        "outage": report.brakes.outage,
        "widened": report.brakes.widened,
        "approve": report.brakes.approval and policy["hash"],
    }
    write([f'"brakes": {_encode(brakes)},\n'])
    write([f'"notes": {_encode(report.notes)}'])
    old = report.old_plan
    if old:
        plan, old = plan.with_jobs_of(old), old.with_jobs_of(plan)
    write(_array("pods", _entries(plan, old, lambda each: each.pods)))
    write(_array("jobs", _entries(plan, old, lambda each: each.jobs)))
    write(_array("services", (_named(service, _verdict(verdict)) for service, verdict in plan.services)))
    write(_array("gangs", (gang._asdict() | {"due": _time(gang.due)} for gang in plan.gangs)))
    write(["\n}\n"])
    sys.stdout.flush()

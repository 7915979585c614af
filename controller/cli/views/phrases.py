"""Verdicts in a few words."""

from policies.base.words import relative
from policies.decision.gang import GangReport
from policies.spec.verdict import Verdict


def when(due: float, at: float) -> str:
    return "now" if due <= at else relative(due, at)


def fate(verdict: Verdict, at: float) -> str:
    """Such as "delete in 2h", or "keep"."""
    due = verdict.removal_time
    return verdict.action if due is None else f"{verdict.action} {when(due, at)}"


def handed_on(first: Verdict) -> str:
    assert first.write
    return f"rule {first.rule} first {first.write.words}, as {first.reason}"


def gang_status(gang: GangReport, at: float) -> str:
    facts = [gang.state]
    if gang.available is not None and gang.minimum is not None:
        facts.append(f"{gang.available} of {gang.minimum} available")
    if gang.due is not None:
        facts.append(f"due {when(gang.due, at)}")
    return f"{', '.join(facts)}: {gang.reason}"

"""Why an object stays."""

from enum import StrEnum
from typing import Self


class Cause(StrEnum):
    """Each has a word for metrics and JSON, a summary for tables, and what a user can do about it."""

    summary: str
    advice: str

    def __new__(cls, word: str, summary: str = "", advice: str = "") -> Self:
        cause = str.__new__(cls, word)
        cause._value_, cause.summary, cause.advice = word, summary or word, advice
        return cause

    UNCLAIMED = "unclaimed"
    UNTOUCHABLE = "untouchable", "never touched: kept, static or out of scope"
    TERMINATING = "terminating", "already being deleted"
    PROTECTED = "protected", "a protection"
    KEEP_RULE = "keep-rule", "a `keep` rule"
    RETAINED = "retained", "kept by podGC or `keepLast`"
    OWNER_NOT_DONE = (
        "owner-not-done",
        "the owner is not done",
        "Nothing needs changing: it is decided again as soon as it or its owner moves on.",
    )
    OWNER_UNKNOWN = (
        "owner-unknown",
        "an owner of unknown kind; see `owners`",
        "Tell podsweep when this kind of owner is done, under the policy's `owners`.",
    )
    OWNED = ("owned", "a job that belongs to another object", "It goes when that owner does.")
    ITS_PODS = ("its-pods", "a job of which a pod stays", "`podsweep explain` says more about that pod.")
    NOT_MATCHING = (
        "not-matching",
        "no longer matching, and still labelled",
        "Nothing needs changing: its label comes off unless it matches again.",
    )
    OTHER_NAME = (
        "other-name",
        "labelled by another podsweep",
        "Ask with that --name or, if that podsweep is gone, run `podsweep unmark` with it.",
    )

    # A gate holds an object that is due.
    OUTAGE = (
        "outage",
        "the outage brake",
        "It goes on once the nodes are Ready again. If they are gone for good, delete their Node objects.",
    )
    WIDENING = (
        "widening",
        "the widening brake",
        "Revert the policy's last edit, or add the `approve` line that `podsweep plan` prints.",
    )
    SCHEDULE = (
        "schedule",
        "outside its rule's `schedule`",
        "Nothing needs changing: it goes when the next window opens.",
    )
    PACING = (
        "pacing",
        "due, and waiting for siblings to be Ready",
        "It goes once its owner's other pods are all there and Ready.",
    )
    EVICTING_DOES_NOT_HELP = (
        "evicting-does-not-help",
        "due, but evicting does not help",
        "Mend the workload: its new pods fail as the old ones did.",
    )
    WHOLE_JOB = (
        "whole-job",
        "due, and waiting for its Job's other pods",
        "A Job is failed only once all of its unfinished pods are due.",
    )
    GANG = (
        "gang",
        "due, and going only with the whole gang",
        "A gang goes as a whole; `podsweep plan` shows where each one stands.",
    )
    ARCHIVE = (
        "archive",
        "the archive must have it first",
        "`run` stores it and then removes it. If it stays, the controller's log says what failed.",
    )

    # Doubt.
    SYNCING = "syncing", "something could not be read", "Ask again once the API server answers."
    UNREADABLE = (
        "unreadable",
        "something could not be read",
        "What podsweep cannot read, it keeps. Give it what the reason names.",
    )
    MALFORMED = (
        "malformed",
        "a malformed value",
        "What podsweep cannot understand, it keeps. Correct the value that the reason names.",
    )

    # Only `run` knows these.
    LIMIT = "limit"
    BUDGET = "disruption-budget"
    REFUSED = "refused"


class Doubt(Exception):
    """Something that the decision needs is not known for sure. The object stays as it is, label included."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause, self.reason = cause, reason

"""A gang's termination begins only once the archive has every victim, and then waits for it no more."""

from controller.archive.archiver import FRESH_FOR, Archiver
from policies.base.causes import Cause
from policies.decision.gang import GangDecision, Termination
from policies.gangs.shape import GangKey
from policies.store.topics import Archived
from policies.store.view import View


class GangArchive:
    def __init__(self, archiver: Archiver) -> None:
        self._archiver = archiver
        self._rounds: dict[GangKey, int] = {}  # how often in a row its victims have been stored

    def held(self, key: GangKey, decision: GangDecision, view: View) -> GangDecision:
        """The decision, without its termination while victims are being stored."""
        going = decision.termination
        if going is None or not self._applies(going):
            self.forget(key)
            return decision
        waiting = [pod for pod in going.victims if self._archiver.is_storing(pod)]
        if not waiting:
            return decision
        view.reads += (Archived(pod.uid) for pod in waiting)
        problems = view.cluster.receipts.problems
        report = going.report._replace(reason=f"{going.report.reason}; its pods are archived first")
        if failed := next((pod for pod in waiting if pod.uid in problems), None):
            reason = f"{report.reason}, and pod {failed.name} is not: {problems[failed.uid]}"
            report = report._replace(reason=reason, stuck=Cause.ARCHIVE)
        reports = tuple(report if each is going.report else each for each in decision.reports)
        return decision._replace(termination=None, reports=reports)

    def stores_first(self, key: GangKey, going: Termination, view: View) -> bool:
        """Just before the termination: starts on the victims that have no fresh receipt, if there are any."""
        if not self._applies(going):
            return False
        # A large gang's first pod may be stale once its last is stored, so each round allows more.
        rounds = self._rounds.get(key, 0)
        for pod in going.victims:
            self._archiver.take_back(pod, FRESH_FOR * 4**rounds)
        lacking = [pod for pod in going.victims if not view.cluster.receipts.of(pod)]
        for pod in lacking:
            self._archiver.ask(pod, going.report.rule, going.report.reason, view, due=True)
        self._rounds[key] = rounds + bool(lacking)
        return bool(lacking)

    def forget(self, key: GangKey) -> None:
        self._rounds.pop(key, None)

    def _applies(self, going: Termination) -> bool:
        return not going.resumed and going.report.rule in self._archiver.archiving

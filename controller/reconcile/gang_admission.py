"""A gang goes whole or not at all, so each victim's delete is first tried as a server-side dry run."""

import asyncio
import time

from controller.kube import requests
from controller.kube.errors import ApiError, Conflict, NotFound, Overloaded
from controller.reconcile.writer import Writer
from policies.decision.gang import Termination
from policies.decision.termination import Denial
from policies.gangs.record import GangRecord, State
from policies.gangs.shape import GangKey
from policies.records.pod import Pod
from queues.backoff import Backoff

_TRIALS_AT_ONCE = 16
_FIRST_RETRY, _LONGEST_RETRY = 1.0, 300.0


class Denials:
    def __init__(self, writer: Writer) -> None:
        self.of: dict[GangKey, dict[str, Denial]] = {}  # by unit
        self._writer = writer
        self._backoff = Backoff[GangKey](_FIRST_RETRY, _LONGEST_RETRY)

    def keep_open(self, key: GangKey, record: GangRecord | None) -> None:
        """Drops those whose breach is over."""
        denials, lives = self.of.get(key, {}), record.units if record else {}
        for unit in list(denials):
            if unit not in lives or lives[unit].state not in (State.BREACHED, State.TERMINATING):
                del denials[unit]
        if not denials:
            self.of.pop(key, None)
            self._backoff.forget(key)

    async def _refusal(self, pod: Pod) -> tuple[Pod, ApiError] | None:
        await self._writer.throttled(pod.namespace)
        try:
            await self._writer.send(requests.trial_deletion(pod))
        except (NotFound, Conflict):
            pass  # it is gone, which the fresh read will show
        except Overloaded:
            raise
        except ApiError as error:
            return pod, error
        return None

    async def admitted(self, key: GangKey, termination: Termination) -> bool:
        """Tries each victim's delete as a dry run, and notes the first denial."""
        last = self.of.get(key, {}).get(termination.unit)
        # The pod that was denied last comes first and alone, so a lasting denial costs one request a try.
        first, *others = sorted(termination.victims, key=lambda pod: not last or pod.uid != last.uid)
        batches = (others[at : at + _TRIALS_AT_ONCE] for at in range(0, len(others), _TRIALS_AT_ONCE))
        for batch in ([first], *batches):
            for pod, error in filter(None, await asyncio.gather(*map(self._refusal, batch))):
                reason = f"pod {pod.name} holds the whole gang: its delete is denied: {error}"
                until = time.time() + self._backoff.next(key)
                self.of.setdefault(key, {})[termination.unit] = Denial(pod.uid, reason, until)
                return False
        self.of.get(key, {}).pop(termination.unit, None)
        return True

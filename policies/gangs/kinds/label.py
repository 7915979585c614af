"""Pods that share the value of a label that the rule names."""

import re

from policies.base.names import MIN_AVAILABLE
from policies.gangs.kinds.loose import loose_shape
from policies.gangs.quorum import Quorum
from policies.gangs.shape import Adapter, Observed, Pause, Shape

_UNCLEAR = Pause(f"its pods do not agree on one whole number in {MIN_AVAILABLE}", intended=False)


def _shape(seen: Observed, _owner: None) -> Shape:
    default = str(seen.body.min_available or "")
    stated = {pod.annotations.get(MIN_AVAILABLE, default).strip() for pod in seen.pods}
    text = stated.pop() if len(stated) == 1 else ""
    minimum = int(text) if re.fullmatch("[0-9]{1,9}", text) else None
    # Without pods there is none to state the minimum, and any is unmet.
    quorum = Quorum("it", seen.body.min_available or 1 if minimum is None else minimum, seen.pods, batch=True)
    pause = _UNCLEAR if minimum is None and seen.pods else None
    return loose_shape(seen, quorum, [] if minimum is None else [str(minimum)], pause)


# It claims no pod by itself: the label comes from the rule.
ADAPTER = Adapter(lambda _: None, _shape, lambda key: f"{key.part}={key.name}", loose=True)

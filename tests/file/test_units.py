"""Where a number without a unit is a duration, and where it is not."""

import time

import pytest

from controller.cli.values import instant
from policies.base.causes import Cause
from tests.decisions.world import pod, policy, verdict


def test_a_ttl_without_a_unit_holds_its_pod():
    found = verdict(
        pod(phase="Failed", annotations={"podsweep.io/ttl": "7"}), policy({"finished": {"after": 0}})
    )
    assert (found.cause, found.write) == (Cause.MALFORMED, None)
    assert "write 7s for seconds or 7d for days" in found.reason


@pytest.mark.parametrize(("text", "seconds"), [("+7", 7), ("-7", -7), ("+2h", 7200)])
def test_a_relative_time_on_the_command_line_may_be_bare_seconds(text, seconds):
    before, at, after = time.time(), instant(text), time.time()
    assert before + seconds <= at <= after + seconds

"""On a real S3 server."""

import os
import signal

import orjson
import pytest

from tests.archive.scene import held
from tests.support.s3 import BUCKET, S3
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def s3():
    with S3() as server:
        yield server


@pytest.fixture
def scene(scene, s3):
    scene.root, scene.env = f"s3://{BUCKET}/cluster-a", dict(s3.env)
    return scene


def test_refused_keys_hold_the_pod_and_show_in_no_message(scene, s3):
    scene.pod("old")
    wrong = {"AWS_SECRET_ACCESS_KEY": "a-wrong-secret", "AWS_SESSION_TOKEN": "a-session-token"}
    scene.env |= wrong
    told = scene.once(status=1).stderr + scene.call("history", status=1).stderr
    told += orjson.dumps(scene.admin.list("/api/v1/namespaces/default/events")).decode()
    assert (scene.names(), "403" in told) == ({"old"}, True)
    assert not any(secret in told for secret in (s3.key, *wrong.values()))


def test_a_pod_stays_while_the_bucket_is_silent_and_is_then_stored_and_read_back(scene, s3):
    run = scene.start(env=scene.tuned(store___DEADLINE=1))
    os.kill(s3.process.pid, signal.SIGSTOP)
    try:
        scene.pod("old")
        eventually(lambda: "did not answer in time" in run.output())
        assert (scene.names(), held(run)) == ({"old"}, 1)
    finally:
        os.kill(s3.process.pid, signal.SIGCONT)
    scene.wait_for()
    eventually(lambda: scene.history()[0]["removed"])
    assert scene.call("logs", "old").stdout == "the last run of old/main\n"
    assert "has no pod" in scene.call("logs", "ol", status=1).stderr

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException

import pytest

from tests.support import objects
from tests.support.admin import Admin, ApiError
from tests.support.waiting import consistently


@pytest.fixture
def client(plane, proxy):
    with Admin(proxy.url, plane.ca_file, plane.token) as client:
        yield client


def test_a_refusal_lasts_as_often_as_asked(proxy, client, ns):
    proxy.answer(429, "GET", "/pods", times=1, retry_after=1)
    with pytest.raises(ApiError, match="429"):
        client.pods(ns)
    assert client.pods(ns) == []
    assert [request.code for request in proxy.seen("GET", "/pods")] == [429, 200]


@pytest.mark.parametrize(("fault", "created"), [("drop", set()), ("drop_reply", {"a"}), ("cut", {"a"})])
def test_a_broken_connection_comes_before_or_after_the_write(proxy, client, admin, ns, fault, created):
    getattr(proxy, fault)("POST", "/pods")
    with pytest.raises((OSError, HTTPException)):
        client.create(objects.pod("a", ns))
    assert admin.pod_names(ns) == created


def test_a_stalled_request_goes_on_when_released(proxy, client, admin, ns, eventually):
    with ThreadPoolExecutor() as pool, proxy.stall("POST", "/pods") as rule:
        pool.submit(client.create, objects.pod("a", ns))
        eventually(lambda: rule.hits)
        assert admin.pods(ns) == []
    assert admin.pod_names(ns) == {"a"}


def test_an_open_watch_is_silent_until_released(proxy, client, admin, ns, eventually):
    with closing(client.connect()) as connection, ThreadPoolExecutor() as pool:
        connection.request(
            "GET", f"/api/v1/namespaces/{ns}/pods?watch=true&resourceVersion=0", headers=client.headers
        )
        line = pool.submit(connection.getresponse().readline)
        with proxy.hold_events("/pods") as rule:
            admin.create(objects.pod("a", ns))
            eventually(lambda: rule.hits)
            consistently(lambda: not line.done(), 0.2)
        assert b'"ADDED"' in line.result()

import logging
import re
from typing import NamedTuple

import orjson
import pytest

from controller.kube import answers, discovery, informer, listing, reflector
from controller.kube.discovery import Discovery
from controller.kube.listing import Query
from controller.kube.reflector import Health
from controller.kube.resources import CONFIGMAPS
from tests.support.crds import crd
from tests.support.objects import manifest, pod
from tests.support.waiting import eventually_async


class Record(NamedTuple):
    key: str
    content: dict


def decode(raw):
    content = orjson.loads(bytes(raw))
    return Record(f"{content['metadata'].get('namespace', '')}/{content['metadata']['name']}", content)


class Store:
    """A sink, with the informer that feeds it."""

    def __init__(self, client, namespaces, group="", kind="Pod", follow=True, **query):
        self.objects, self.listed, self.states, self.why = {}, {}, [], ""
        self.informer = informer.Informer(
            client, Discovery(client), group, kind, namespaces, Query(**query), decode, self, follow
        )

    def put(self, record, listed):
        self.objects[record.key] = record.content
        self.listed[record.key.partition("/")[2]] = listed

    def drop(self, key):
        self.objects.pop(key, None)

    def keys(self, namespace):
        return (key for key in self.objects if namespace in (None, key.partition("/")[0]))

    def health(self, whole, namespaces):
        if self.states[-1:] != [whole.state]:
            self.states.append(whole.state)
        self.why, self.namespaces = whole.why, namespaces

    async def reaches(self, state, *names):
        await eventually_async(
            lambda: self.states[-1:] == [state] and {k.partition("/")[2] for k in self.objects} == set(names),
            40,
        )


@pytest.fixture
def watch(background, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    monkeypatch.setattr(informer, "DISCOVERY_INTERVAL", 0.3)
    monkeypatch.setattr(discovery, "REMEMBERED_FOR", 0.2)

    def start(*args, **options):
        store = Store(*args, **options)
        store.task = background(store.informer.run())
        return store

    return start


@pytest.mark.parametrize("metadata_only", [False, True])
async def test_it_lists_in_pages_then_follows(client, admin, ns, watch, metadata_only):
    pods = admin.create_all(pod(name, ns) for name in "abc")
    store = watch(client, [ns], metadata_only=metadata_only)
    await store.reaches(Health.FRESH, *"abc")
    admin.create(pod("d", ns))
    admin.delete(pods[0], grace=0)
    await store.reaches(Health.FRESH, *"bcd")
    assert (store.listed["b"], store.listed["d"]) == (True, False)
    assert {"spec" in content for content in store.objects.values()} == {not metadata_only}
    assert store.states == [Health.LOADING, Health.FRESH]


async def test_an_event_of_several_megabytes_arrives_whole(client, admin, ns, watch):
    store = watch(client, [ns], kind="ConfigMap")
    await store.reaches(Health.FRESH)
    admin.create(manifest("v1", "ConfigMap", "big", ns, data={"text": "<" * 1_000_000}))
    await store.reaches(Health.FRESH, "big")
    assert store.objects[f"{ns}/big"]["data"]["text"] == "<" * 1_000_000


async def test_an_expired_continue_token_starts_the_list_again(client, proxy, admin, ns, watch):
    admin.create_all(pod(name, ns) for name in "abc")
    expired = proxy.answer(410, "GET", "continue=", times=1)
    store = watch(client, [ns], follow=False)
    await store.task
    assert (expired.hits, len(store.objects), store.states[-1]) == (1, 3, Health.FRESH)


async def test_a_clean_end_is_not_stale_but_silence_is(client, proxy, ns, watch, monkeypatch):
    monkeypatch.setattr(reflector, "WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(reflector, "IDLE_MARGIN", 3)
    store = watch(client, [ns])
    await eventually_async(lambda: len(proxy.seen(watch=True)) > 2)
    assert store.states == [Health.LOADING, Health.FRESH]
    with proxy.hold_events():
        await store.reaches(Health.STALE)


async def test_a_relist_drops_what_went_meanwhile(client, proxy, admin, ns, watch, caplog):
    caplog.set_level(logging.INFO, "podsweep")
    gone, _ = admin.create_all(pod(name, ns) for name in "ab")
    store = watch(client, [ns])
    await eventually_async(lambda: any(request.code for request in proxy.seen(watch=True)))
    with proxy.answer(500, watch=True) as outage:
        proxy.close_watches()
        await eventually_async(lambda: outage.hits > 1)
        await store.reaches(Health.STALE, *"ab")
        admin.delete(gone, grace=0)
        proxy.answer(410, watch=True, times=1)
    await store.reaches(Health.FRESH, "b")
    assert [r.message for r in caplog.records if r.name == "podsweep"] == [
        "watch interrupted",
        "watch recovered",
    ]


async def test_it_is_fresh_after_a_restart_only_once_caught_up(plane, limited, grant, admin, ns, watch):
    grant(ns, "list", "pods")
    grant(ns, "watch", "pods")
    store = watch(limited, [ns])
    await store.reaches(Health.FRESH)
    gone = admin.create(pod("a", ns))  # once this arrives, there is a watch for the restart to break
    await store.reaches(Health.FRESH, "a")
    plane.restart_api_server()
    admin.delete(gone, grace=0)
    admin.create(pod("b", ns))
    seen = len(store.states)
    await eventually_async(lambda: Health.FRESH in store.states[seen:])
    assert Health.STALE in store.states
    assert set(store.objects) == {f"{ns}/b"}


async def test_it_says_which_permission_is_missing_where(limited, grant, ns, watch):
    grant(ns, "list", "pods")
    both, one = watch(limited, [ns, "default"]), watch(limited, [ns])
    await eventually_async(lambda: f"watch pods in namespace {ns}" in both.why)
    assert "list pods in namespace default" in both.why
    await one.reaches(Health.FORBIDDEN)
    grant(ns, "watch", "pods")
    await one.reaches(Health.FRESH)
    await eventually_async(lambda: both.namespaces[ns].state is Health.FRESH)
    assert both.states[-1] is both.namespaces["default"].state is Health.FORBIDDEN


async def test_what_may_no_longer_be_read_is_forgotten_in_the_end(
    client, proxy, admin, ns, watch, monkeypatch
):
    admin.create(pod("a", ns))
    store = watch(client, [ns])
    await eventually_async(lambda: any(request.code for request in proxy.seen(watch=True)))
    monkeypatch.setattr(answers, "_AUTHORIZATION", re.compile("refused by the test proxy"))
    with proxy.answer(403):
        proxy.close_watches()
        await store.reaches(Health.FORBIDDEN, "a")
        monkeypatch.setattr(reflector, "FORGET_AFTER", 0)
        await store.reaches(Health.FORBIDDEN)
    await store.reaches(Health.FRESH, "a")


async def test_pages_shrink_and_grow_with_the_size_of_their_objects(client, admin, ns):
    sizes = [10] * 70 + [1_000_000] * 20 + [10] * 200
    admin.create_all(
        manifest("v1", "ConfigMap", f"map-{number:03}", ns, data={"text": "x" * size})
        for number, size in enumerate(sizes)
    )
    pages = [page.items async for page in listing.list_pages(client, CONFIGMAPS, ns, Query())]
    assert [decode(item).key for page in pages for item in page] == [f"{ns}/map-{n:03}" for n in range(290)]
    assert max(sum(map(len, page)) for page in pages) <= 3 * listing.PAGE_BYTES
    assert len(pages) < 15
    admin.delete(admin.collection("v1", "ConfigMap", ns))


async def test_a_role_for_one_name_is_enough_with_a_field_selector(limited, grant, admin, ns, watch):
    for verb in ("list", "watch"):
        grant(ns, verb, "configmaps", resourceNames=["policy"])
    store = watch(limited, [ns], kind="ConfigMap", name="policy")
    await store.reaches(Health.FRESH)
    admin.create(manifest("v1", "ConfigMap", "policy", ns))
    await store.reaches(Health.FRESH, "policy")


async def test_a_kind_may_come_move_and_go(client, admin, ns, watch):
    group = f"{ns}.example.com"
    store = watch(client, [], group, "Build")
    await store.reaches(Health.ABSENT)
    admin.install_crds([definition := crd(group, "Build")])
    admin.create(manifest(f"{group}/v1", "Build", "one", ns))
    await store.reaches(Health.FRESH, "one")
    old = definition["spec"]["versions"][0]
    versions = [old | {"served": False, "storage": False}, old | {"name": "v2"}]
    admin.patch(definition, {"spec": {"versions": versions}})
    await eventually_async(lambda: store.informer.resource and store.informer.resource.version == "v2")
    await store.reaches(Health.FRESH, "one")
    admin.delete(definition)
    await store.reaches(Health.ABSENT)


async def test_a_single_list_reports_how_it_ended(client, limited, proxy, ns, watch):
    proxy.answer(503, path="grove.io|services")
    for store, state in (
        (watch(client, [], "argoproj.io", "Workflow", follow=False), Health.FRESH),
        (watch(client, [ns], kind="Namespace", follow=False), Health.FRESH),
        (watch(client, [], "grove.io", "PodClique", follow=False), Health.STALE),
        (watch(client, [], kind="Service", follow=False), Health.STALE),
        (watch(limited, [], "absent.example.com", "Build", follow=False), Health.ABSENT),
        (watch(limited, [], follow=False), Health.FORBIDDEN),
    ):
        await store.task
        assert store.states[-1] is state
        assert bool(store.why) == (state is not Health.FRESH)

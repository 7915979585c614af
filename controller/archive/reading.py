"""Finds a pod in the archive."""

import gzip
import zlib
from typing import Any

from controller.archive.folder import Folder
from controller.archive.formats import RECORD, Log, PodRecord, Unreadable, decode, pod_prefix
from controller.archive.store import Store, open_store
from controller.settings import Failure

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


def existing_store(url: str) -> Store:
    """A mistyped folder must not look like an empty archive."""
    store = open_store(url)
    if isinstance(store, Folder) and not store.root.is_dir():
        raise Failure(f"there is no archive at {url}")
    return store


async def find_records(store: Store, namespace: str, name: str, uid: str | None = None) -> list[PodRecord]:
    """Of the pods that have had this name, the newest first."""
    prefix = pod_prefix(namespace, name)
    uids = [pod_prefix(uid)] if uid else {key.partition("/")[0] for key in await store.sizes(prefix)}
    keys = [f"{prefix}/{each}/{RECORD}" for each in uids]
    found = [decode(data, PodRecord, key) for key in keys if (data := await store.get(key)) is not None]
    return sorted(found, key=lambda each: (_metadata(each)["creationTimestamp"], each.stored), reverse=True)


def _metadata(record: PodRecord) -> dict[str, Any]:
    return {"creationTimestamp": "", "annotations": {}, **record.pod.get("metadata", {})}


def containers(record: PodRecord) -> list[str]:
    """The one that kubectl would choose comes first."""
    names = [each.container for each in record.logs]
    main = [each.get("name") for each in record.pod.get("spec", {}).get("containers", ())]
    preferred = (_metadata(record)["annotations"].get(_DEFAULT_CONTAINER), *main, *names)
    return list(dict.fromkeys(name for name in preferred if name in names))


async def read_log(store: Store, record: PodRecord, log: Log) -> bytes:
    key = f"{pod_prefix(record.namespace, record.name, record.uid)}/{log.file}"
    if (data := await store.get(key)) is None:
        raise Failure(f"{key} is no longer in the archive")
    try:
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise Unreadable(f"{key} in the archive is damaged: {error}") from None

"""The limit with an archive: podsweep's requests and durable writes, with no watch, decision or history."""

import asyncio
import gzip
import sys

import uvloop
from access import session

from controller.archive.store import open_store

METADATA = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}


async def main(namespace, count, url):
    numbers, store = iter(range(count)), open_store(url)

    async def ask(method, path, **options):
        async with client.request(method, f"/api/v1/namespaces/{namespace}/{path}", **options) as reply:
            reply.raise_for_status()
            return await reply.read()

    async def sweep():
        for number in numbers:
            path, prefix = f"pods/pod-{number:07}", f"{namespace}/pod-{number:07}/uid"
            await store.get(f"{prefix}/record.json")
            pod = await ask("GET", path)
            await ask("GET", f"{path}/log?container=main&tailLines=1")
            log = await ask("GET", f"{path}/log?container=main")
            await ask("GET", path, headers=METADATA)
            await store.put(f"{prefix}/main.log.gz", gzip.compress(log, 1))
            await store.put(f"{prefix}/record.json", pod)
            await ask("DELETE", path, headers=METADATA)

    async with session() as client:
        await ask("GET", "events")
        await asyncio.gather(*(sweep() for _ in range(64)))
    await asyncio.sleep(60)  # so that its memory can be read


uvloop.run(main(sys.argv[1], int(sys.argv[2]), sys.argv[3]))

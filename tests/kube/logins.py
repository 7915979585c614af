"""Who the API server takes a client for."""

import orjson

from controller.kube.client import connect


async def user_of(client):
    answer = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={})
    return orjson.loads(answer)["status"]["userInfo"]["username"]


async def login(path=None, context=None):
    async with connect(path and str(path), context) as client:
        return await user_of(client)

import asyncio
import json
import sys

import httpx
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput

case = json.load(sys.stdin)
url = case["url"]
records = case["records"]
results = case["results"]


def inputs(**options):
    made = []
    for name, datatype, kind in (("amount", "FP64", float), ("purpose", "BYTES", object)):
        made.append(InferInput(name, [len(records)], datatype))
        made[-1].set_data_from_numpy(np.array([record[name] for record in records], kind), **options)
    return made


async def main():
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "loans") and not await client.is_model_ready(url, "absent")
    matrix = InferInput("input-0", [len(records), 2], "BYTES")
    matrix.set_data_from_numpy(np.array([list(record.values()) for record in records], object))
    wanted = [RequestedOutput(name, {"binary_data": True}) for name in results[0]]
    for request in (
        InferRequest("loans", inputs()),
        InferRequest("loans", inputs(binary_data=False)),
        InferRequest("loans", inputs(), parameters={"binary_data_output": True}),
        InferRequest("loans", [matrix], request_outputs=wanted),
    ):
        answer = await client.infer(url, request, "loans")
        for name in results[0]:
            assert answer.get_output_by_name(name).as_numpy().ravel().tolist() == [each[name] for each in results]
    try:
        await client.infer(url, InferRequest("loans", inputs()[:1]), "loans")
    except httpx.HTTPStatusError as error:
        assert '"purpose" is absent' in str(error)
    else:
        raise AssertionError("an absent field was not refused")


asyncio.run(main())

import json
import sys
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
from mlserver.codecs import NumpyCodec, PandasCodec, StringCodec
from mlserver.types import InferenceRequest, InferenceResponse, MetadataModelResponse, MetadataServerResponse

case = json.load(sys.stdin)
frame = pd.DataFrame(case["records"])
expected = pd.DataFrame(case["results"])
frame = frame.astype({"purpose": object})  # its codec does not know the text type of pandas 3


def call(path, request=None):
    body = request and request.model_dump_json().encode()
    return (
        build_opener(ProxyHandler({}))
        .open(Request(case["url"] + path, body, {"Content-Type": "application/json"}))
        .read()
    )


assert MetadataServerResponse.model_validate_json(call("/v2")).name == "breakeven"
assert [each.name for each in MetadataModelResponse.model_validate_json(call("/v2/models/loans")).inputs] == [*frame]
assert frame["amount"].isna().any()
one_by_one = [
    NumpyCodec.encode_input("amount", frame["amount"].to_numpy()),
    StringCodec.encode_input("purpose", frame["purpose"].tolist()),
]
for request in (
    PandasCodec.encode_request(frame),
    PandasCodec.encode_request(frame.assign(note=[{"a": 1}] * len(frame)), use_bytes=False),
    InferenceRequest(inputs=one_by_one),
):
    answer = InferenceResponse.model_validate_json(call("/v2/models/loans/infer", request))
    pd.testing.assert_frame_equal(PandasCodec.decode_response(answer), expected, check_exact=True)
    assert StringCodec.decode_output(answer.outputs[0]) == expected["action"].tolist()

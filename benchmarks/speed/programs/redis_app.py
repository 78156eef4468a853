"""FastAPI, Redis and ONNX Runtime: one script reads and updates both keys' sums, and then the decision is stored."""

import json
import os
import struct
from datetime import UTC, datetime

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from redis.asyncio import Redis

from benchmarks.speed.programs import onnx_session
from benchmarks.speed.programs.decayed_sums import HALF_LIVES, SUM_COUNT, model_inputs

THRESHOLD = 1 / 21
SUMS_A_KEY = len(HALF_LIVES) * SUM_COUNT

# An entity is one string of doubles: its last time, and its sums. The answer is a stored decision, or both keys' sums.
READ_AND_ADD = f"""
local decision = redis.call('HGET', KEYS[1], ARGV[1])
if decision then return {{1, decision}} end
local time, amount = tonumber(ARGV[2]), tonumber(ARGV[3])
local half_lives, layout, seen = {{{", ".join(map(str, HALF_LIVES))}}}, '<{"d" * SUMS_A_KEY}', ''
for key = 2, 3 do
  local state = redis.call('GET', KEYS[key]) or string.rep('\\0', {8 + 8 * SUMS_A_KEY})
  local last_time, sums = struct.unpack('<d', state), {{struct.unpack(layout, state, 9)}}
  for scale, half_life in ipairs(half_lives) do
    local weight = 2 ^ (math.min(last_time - time, 0) / half_life)
    for sum = {SUM_COUNT} * (scale - 1) + 1, {SUM_COUNT} * scale do sums[sum] = sums[sum] * weight end
  end
  seen = seen .. struct.pack(layout, unpack(sums))
  for first = 1, {SUMS_A_KEY}, {SUM_COUNT} do
    sums[first], sums[first + 1] = sums[first] + 1, sums[first + 1] + amount
  end
  redis.call('SET', KEYS[key], struct.pack('<d', math.max(last_time, time)) .. struct.pack(layout, unpack(sums)))
end
return {{0, seen}}
"""

app = FastAPI()
probabilities = onnx_session.load(os.environ["MODEL_FILE"])
redis = Redis(unix_socket_path=os.environ["REDIS_SOCKET"], max_connections=1_000, socket_timeout=None)
read_and_add = redis.register_script(READ_AND_ADD)
both_keys = struct.Struct(f"<{2 * SUMS_A_KEY}d")


class Payment(BaseModel):
    id: str
    time: datetime
    card: str
    shop: str
    amount: float
    x0: float
    x1: float
    x2: float
    x3: float


class Request(BaseModel):
    records: tuple[Payment]


class Decision(BaseModel):
    probability: float
    action: str


@app.post("/score")
async def score(request: Request) -> Decision:
    (payment,) = request.records
    seconds = payment.time.replace(tzinfo=UTC).timestamp()
    keys = ["decisions", f"card:{payment.card}", f"shop:{payment.shop}"]
    is_repeat, answer = await read_and_add(keys, [payment.id, seconds, payment.amount])
    if is_repeat:
        return Decision.model_validate_json(answer)
    numbers = [payment.amount, payment.x0, payment.x1, payment.x2, payment.x3]
    probability = float(probabilities(np.array([model_inputs(numbers, both_keys.unpack(answer))], np.float32))[0])
    decision = {"probability": probability, "action": "flag" if probability > THRESHOLD else "pass"}
    # An outcome needs the time and the keys, to find the sums that it adds to.
    await redis.hset("decisions", payment.id, json.dumps(decision | {"time": seconds, "keys": keys[1:]}))
    return Decision(**decision)

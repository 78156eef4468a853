"""Requests that arrive at one moment are stored as one batch, and each gets the answer that it would get alone."""

import asyncio
import json
import os
import signal
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest

from breakeven.errors import Unavailable
from breakeven_service.features.scoring.joining import RequestJoiner
from breakeven_service.runtime.rounds import RoundRunner
from tests.support.cards import payment
from tests.support.history_checks import live
from tests.support.loans import RECORD, put, score


def send_at_once(api, policy, bodies):
    """Each body's status and answer. The server stands still while they are sent."""
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(HTTPConnection("127.0.0.1", api.base_url.port))) for _ in bodies]
        for connection in connections:
            connection.request("POST", f"/v1/policies/{policy}/score", '{"records": []}')
            connection.getresponse().read()
        os.killpg(api.process.pid, signal.SIGSTOP)
        try:
            for connection, body in zip(connections, bodies, strict=True):
                connection.request("POST", f"/v1/policies/{policy}/score", body, {"Content-Type": "application/json"})
        finally:
            os.killpg(api.process.pid, signal.SIGCONT)
        responses = [connection.getresponse() for connection in connections]
        return [summarise(response.status, json.load(response)) for response in responses]


def summarise(status, answer):
    return status, {key: answer.get(key) for key in ("results", "warning_details", "code", "errors")}


def assert_answered_as_alone(api, name, requests):
    bodies = [each if isinstance(each, str) else json.dumps({"records": each}) for each in requests]
    headers = {"Content-Type": "application/json"}
    responses = [api.post(f"/v1/policies/{name}-twin/score", content=body, headers=headers) for body in bodies]
    alone = [summarise(response.status_code, response.json()) for response in responses]
    assert send_at_once(api, name, bodies) == alone
    return alone


def loan(number, **fields):
    return RECORD | {"id": number, "amount": 100 * number} | fields


FAULTS = {
    "none": [loan(30)],
    "a bad value": [loan(30, amount="much")],
    "no id": [RECORD],
    "an id of other values": [loan(1, amount=5)],
    "half a body": '{"records": [{"id": 30, "amount": 1, "purpose": "car"},',
    "another key": json.dumps({"records": [loan(30)], "more": 1}),
}


@pytest.mark.sqlite_only
@pytest.mark.parametrize("fault", FAULTS)
def test_each_request_gets_its_own_results_warnings_and_errors(api, name, fault):
    for policy in (name, f"{name}-twin"):
        put(api, policy, model="loans", costs={"ratio": 20}, id_field="id", absent_is_missing=True)
        score(api, policy, [loan(1)])
    requests = [[loan(number)] for number in range(1, 9)]
    requests += [[loan(10), loan(11, purpose="boat"), loan(12, purpose="yacht")], FAULTS[fault], []]
    requests += [[loan(13), {"id": 14, "amonut": 5, "purpose": "car"}], [loan(15, purpose="boat")], [loan(16)] * 2]
    answers = assert_answered_as_alone(api, name, requests)
    codes = [warning["code"] for _, answer in answers for warning in answer["warning_details"] or ()]
    assert codes == ["unseen_category", "misspelt_field", "unseen_category"]


@pytest.mark.usefixtures("cards")
def test_a_doubt_about_history_goes_to_its_own_request(api, name):
    live(api, name)
    live(api, f"{name}-twin")
    requests = [[payment(number, 1, card=number, shop=number)] for number in range(10)]
    requests[6].append(payment("far", 1e6))
    answers = assert_answered_as_alone(api, name, requests)
    assert [index for index, (_, answer) in enumerate(answers) if answer["warning_details"]] == [6]


def join(answer_joined, callers):
    """Sends a record for each caller at one moment. Returns the answer or the error of each."""
    loaded = SimpleNamespace(id=1, max_small_records=6)
    joiner = RequestJoiner(answer_joined)
    answers = {}

    async def request(number, caller):
        scope = {"caller": SimpleNamespace(credential=caller)}
        try:
            answers[number] = await joiner.answer(loaded, b'{"records": [{"id": %d}]}' % number, scope)
        except BaseException as error:
            answers[number] = type(error)

    async def main():
        runner = RoundRunner(set())
        for number, caller in enumerate(callers):
            runner.start(request(number, caller))
        async with asyncio.timeout(5):
            while len(answers) < len(callers):
                await asyncio.sleep(0)

    asyncio.run(main())
    return [answers[number] for number in range(len(callers))]


def test_only_the_requests_of_one_key_are_joined_and_only_while_they_are_small():
    async def list_ids(loaded, body, record_counts, scope):
        return [[record["id"] for record in json.loads(body)["records"]]] * len(record_counts)

    assert join(list_ids, "abaaaa") == [[0, 2, 3], None, [0, 2, 3], [0, 2, 3], [4, 5], [4, 5]]


@pytest.mark.parametrize("error", [Unavailable("decision_not_stored", "No."), asyncio.CancelledError()])
def test_a_failure_reaches_every_request(error):
    async def fail(*_):
        raise error

    assert join(fail, "aaa") == [type(error)] * 3


@pytest.mark.parametrize("error", [Unavailable("policy_replaced", "No."), ValueError()])
def test_a_failure_that_one_request_may_have_caused_has_each_scored_alone(error):
    async def fail(*_):
        raise error

    assert join(fail, "aaa") == [None] * 3

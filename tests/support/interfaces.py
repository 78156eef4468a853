"""Fixtures for tests that go through the client or the command line."""

import uuid

import pytest

from breakeven import Client
from tests.support.loans import loans
from tests.support.payments import payments
from tests.support.server import Instance

KEY = "a-key-that-only-these-tests-know"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A raw HTTP client of a server that needs a key. The interfaces add nothing that differs by database."""
    with Instance(tmp_path_factory.mktemp("interfaces"), api_key=KEY) as instance:
        api = instance.serve()
        api.headers["Authorization"] = f"Bearer {KEY}"
        api.url = str(api.base_url)
        api.key = KEY
        yield api


@pytest.fixture(scope="session")
def client(server):
    """With the models `loans`, and `fraud`, which sees neither the amount nor the country."""
    with Client(server.url, key=KEY) as client:
        client.train("loans", loans().to_pandas(), target="defaulted", effort="fast")
        client.train("fraud", payments(3000, 0), target="label", features=["risk"], effort="fast")
        yield client


@pytest.fixture
def name():
    return "n" + uuid.uuid4().hex[:12]


@pytest.fixture
def policy(client, name):
    client.policy(name).set(model="loans", costs={"ratio": 20}, prior=0.02)
    return client.policy(name)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("breakeven.client.chunks.CHUNK_ROWS", 100)
    monkeypatch.setattr("breakeven.client.chunks.WHOLE_FILE_BYTES", 0)

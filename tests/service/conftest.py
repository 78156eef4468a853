import pytest

from tests.support import postgres
from tests.support.cards import SETTINGS, TRAINING
from tests.support.loans import loans, ok, train, upload
from tests.support.payments import payments
from tests.support.server import Instance

DATABASES = ["sqlite", "postgresql"] if postgres.PROGRAMS else ["sqlite"]


@pytest.fixture(scope="session", params=DATABASES)
def new_database(request):
    """Makes an empty database, and gives its URL; None stands for the default SQLite."""
    if request.param == "sqlite":
        yield lambda: None
        return
    server = postgres.Postgres()
    yield server.new_database
    server.close()


@pytest.fixture
def instance(tmp_path, new_database):
    with Instance(tmp_path, new_database()) as instance:
        yield instance


@pytest.fixture(scope="session")
def shared(tmp_path_factory, new_database):
    with Instance(tmp_path_factory.mktemp("shared"), new_database(), max_upload_mb=8, max_score_json_mb=4) as instance:
        yield instance


@pytest.fixture(scope="session")
def api(shared):
    """A server of two workers, with the dataset and the model `loans`."""
    api = shared.serve("--workers", "2")
    upload(api, "loans", loans())
    train(api, "loans", dataset="loans", target="defaulted")
    return api


@pytest.fixture
def policy(api, name):
    """The path of a new policy."""
    ok(api.put(f"/v1/policies/{name}", json={"model": "loans", "costs": {"ratio": 20}, "prior": 0.02}), 201)
    return f"/v1/policies/{name}"


@pytest.fixture(scope="session")
def fraud(api):
    """A model that sees neither the amount nor the country."""
    upload(api, "payments", payments(30_000, 0))
    return train(api, "fraud", dataset="payments", target="label", features=["risk"], effort="fast")["model"]


@pytest.fixture(scope="session")
def cards(api):
    """The first version of the model `cards`, which has history."""
    upload(api, "cards", TRAINING)
    return train(api, "cards", dataset="cards", **SETTINGS)

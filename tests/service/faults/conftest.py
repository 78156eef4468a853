import pytest

from tests.support.faults import with_policies
from tests.support.server import Instance


@pytest.fixture(scope="session")
def keyed_instance(tmp_path_factory, new_database):
    with Instance(tmp_path_factory.mktemp("keyed"), new_database(), api_key="first") as instance:
        yield instance


@pytest.fixture(scope="session")
def keyed_api(keyed_instance):
    """A server of one worker that needs keys and runs no jobs, with the model and policies of `with_policies`."""
    api = keyed_instance.serve("--no-jobs")
    api.headers["Authorization"] = "Bearer first"
    return with_policies(api)

import socket
import threading

import httpx2
import pytest
import uvicorn

from breakeven_service.core.settings import Settings
from breakeven_service.runtime.app import create_app
from breakeven_service.runtime.protocol import Protocol
from tests.support.faults import decide, with_policies
from tests.support.loans import ok
from tests.support.server import Instance


@pytest.fixture(scope="session")
def served(tmp_path_factory, new_database):
    """A client of an app that runs in this process, so that a test can watch or replace its parts."""
    instance = Instance(tmp_path_factory.mktemp("reports"), new_database())
    with instance.database():
        url = instance.settings["database_url"] or None
        app = create_app(Settings(data_dir=instance.settings["data_dir"], database_url=url))
    server = uvicorn.Server(uvicorn.Config(app, http=Protocol, ws="none", log_config=None, proxy_headers=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        with httpx2.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=120, trust_env=False
        ) as api:
            ok(decide(with_policies(api), "logged", ref="first"))
            api.app = app.app
            yield api
        server.should_exit = True
        thread.join(30)

"""The manual is true: its examples run, and it names every setting, route and page."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from breakeven.policy.spec import SETTING_NAMES
from breakeven.training.catalog.registry import STRATEGIES
from breakeven_service.core.settings import Settings
from breakeven_service.runtime.app import create_app
from tests.support.loans import ok
from tests.support.server import Instance

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
STRICT = 'set -e; curl() { command curl -sS --noproxy "*" --fail-with-body "$@"; }\n'


def blocks_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def examples(page):
    """The `sh` blocks that call a server. Those that need Docker or a benchmark are run by hand."""
    blocks = blocks_in(page, "sh")
    return "\n".join(block for block in blocks if "localhost:8000" in block and "docker" not in block)


def run(page, api, folder):
    script = STRICT + examples(page).replace("localhost:8000", f"localhost:{api.base_url.port}")
    result = subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-1000:] + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def after_the_main_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    with Instance(folder) as instance:
        api = instance.serve()
        assert '"action":"pass"' in run(PAGES[0], api, folder)
        yield api, folder


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if examples(page)], ids=lambda page: page.name)
def test_a_pages_examples_run(after_the_main_job, page):
    output = run(page, *after_the_main_job)
    assert output
    if page.name == "payments.md":  # its prose relies on these
        assert '"keys":["card","shop"],"amounts":["amount"]' in output and "positive rate with this shop" in output


def run_as_a_user(command, api, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("BREAKEVEN_")}
    environment["BREAKEVEN_URL"] = str(api.base_url)
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-1000:] + result.stderr
    return result.stdout


def test_the_command_lines_examples_run(after_the_main_job):
    """Under a name of their own, and with the quickest training."""
    api, folder = after_the_main_job
    blocks = blocks_in(ROOT / "docs" / "cli.md", "sh")
    assert blocks[0] in blocks_in(PAGES[0], "sh")
    shutil.copy(folder / "loans.csv", folder / "typed.csv")
    script = "".join(blocks).replace("loans", "typed").replace("breakeven train", "breakeven train --effort fast")
    command = f'set -e; breakeven() {{ {shlex.quote(sys.executable)} -m breakeven_service "$@"; }}\n'
    assert run_as_a_user(["bash", "-c", command + script], api, folder).endswith("Changed: nothing\n")
    assert len((folder / "decisions.csv").read_text().splitlines()) == 4001


def test_the_python_examples_run(after_the_main_job):
    code = "".join(blocks_in(ROOT / "docs" / "python.md", "python"))
    assert "invalid_record /records/0/amount" in run_as_a_user([sys.executable, "-c", code], *after_the_main_job)


def test_the_api_page_needs_no_other_host_and_its_examples_work(after_the_main_job):
    api, _ = after_the_main_job
    assets = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert len(assets) >= 2
    for asset in assets:
        assert api.base_url.join(asset).netloc == api.base_url.netloc and api.get(asset).is_success
    document = ok(api.get("/openapi.json"))
    for path, method in [("", "put"), ("", "patch"), ("/preview", "post"), ("/score", "post")]:
        body = document["paths"]["/v1/policies/{name}" + path][method]["requestBody"]
        schema = body["content"]["application/json"]["schema"]
        named = re.search(r"schemas/(\w+)", str(schema))
        if named:
            schema = document["components"]["schemas"][named[1]]
        assert api.request(method, "/v1/policies/tried" + path, json=schema["examples"][0]).is_success


def test_every_setting_is_documented():
    assert [name for name in Settings.model_fields if f"`BREAKEVEN_{name.upper()}`" not in MANUAL] == []


@pytest.mark.parametrize(("page", "names"), [("policies.md", SETTING_NAMES), ("strategies.md", STRATEGIES)])
def test_every_policy_setting_and_strategy_is_documented(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def served_routes(app):
    """Each route's method, path and scope, as the OpenAPI document has them."""
    routes = set()
    for path, operations in app.openapi()["paths"].items():
        for method, operation in operations.items():
            scope = "none"
            for requirement in operation.get("security", []):
                scope = ", ".join(requirement["key"]) or "any"
            routes.add((method.upper(), path, scope))
    return routes


def documented_routes():
    return set(
        re.findall(r"^\| `([A-Z]+) (\S+)` \| ([^|]+) \| \w", (ROOT / "docs/routes.md").read_text(), re.MULTILINE)
    )


def test_the_documented_routes_are_the_served_ones(tmp_path):
    assert documented_routes() == served_routes(create_app(Settings(data_dir=tmp_path)).app)


@pytest.mark.parametrize(("method", "path"), [("GET", "/v1/users"), ("DELETE", "/v1/keys/{name}")])
def test_a_route_that_the_manual_lacks_is_noticed(tmp_path, method, path):
    app = create_app(Settings(data_dir=tmp_path)).app
    app.add_api_route(path, lambda: None, methods=[method])
    assert served_routes(app) - documented_routes() == {(method, path, "none")}


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_source_files_that_a_page_names_exist(page):
    sources = [str(path) for folder in ("models", "service", "tests") for path in (ROOT / folder).rglob("*")]
    named = re.findall(r"`([\w/]+\.(?:py|js))`", (ROOT / page).read_text())
    assert named
    assert [name for name in named if not any(source.endswith("/" + name) for source in sources)] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert page == PAGES[0] or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / (file or page.name)).read_text(errors="replace"), re.MULTILINE
        )
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]

"""What can be checked of the container files with no container engine."""

import re
import shutil
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml

from breakeven_service.cli.parser import build_parser
from breakeven_service.core.settings import Settings

ROOT = Path(__file__).parents[1]
COMPOSE = (ROOT / "docker-compose.yml").read_text()
MANIFESTS = "---\n".join(path.read_text() for path in sorted((ROOT / "deploy/kubernetes").iterdir()))


def write_env(checkout: Path) -> dict[str, str]:
    shutil.copytree(ROOT / "scripts", checkout / "scripts", dirs_exist_ok=True)
    subprocess.run([sys.executable, checkout / "scripts" / "write_env.py"], check=True, capture_output=True)
    return dict(line.split("=") for line in (checkout / ".env").read_text().splitlines())


def test_secrets_are_random_private_and_never_replaced(tmp_path: Path) -> None:
    first = write_env(tmp_path / "a")
    other = write_env(tmp_path / "b")
    assert len({*first.values(), *other.values()}) == 4
    assert stat.S_IMODE((tmp_path / "a" / ".env").stat().st_mode) == 0o600
    assert write_env(tmp_path / "a") == first


def test_compose_requires_exactly_the_written_secrets_and_has_no_default_for_them(tmp_path: Path) -> None:
    secrets = set(write_env(tmp_path))
    assert set(re.findall(r"\$\{(\w+):\?", COMPOSE)) == secrets
    assert not secrets & set(re.findall(r"\$\{(\w+):?[-}]", COMPOSE))


def test_containers_set_only_settings_that_exist() -> None:
    named = re.findall(r"BREAKEVEN_(\w+)", COMPOSE + (ROOT / "Dockerfile").read_text() + MANIFESTS)
    assert {name.lower() for name in named} <= set(Settings.model_fields)


def test_each_pod_runs_a_real_command_on_a_read_only_root_and_within_limits() -> None:
    pods = [each["spec"]["template"]["spec"] for each in yaml.safe_load_all(MANIFESTS) if each["kind"] == "Deployment"]
    for pod in pods:
        [container] = pod["containers"]
        serves = build_parser().parse_args(container["args"]).command == "serve"
        assert {"startupProbe", "readinessProbe", "livenessProbe"} <= container.keys() or not serves
        assert container["securityContext"]["readOnlyRootFilesystem"] and container["resources"]["limits"]["memory"]
        assert {each["mountPath"] for each in container["volumeMounts"]} == {"/data", "/tmp"}
        assert pod["enableServiceLinks"] is False
    assert len(pods) == 2


def test_the_build_context_has_what_the_wheel_needs() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {Path(path).parts[0] for path in (*packages, project["project"]["readme"])}
    assert needed <= set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))

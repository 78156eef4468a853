"""Python environments for the peers, whose pins conflict with ours and with each other's."""

import subprocess
import sys
from pathlib import Path

CACHE = Path(__file__).parent / ".cache"


def environment(requirements: Path) -> Path:
    """Return the interpreter of an environment that holds exactly the pins in `requirements`.

    The environment is named after the file, made on first use, and made again when the file changes.
    The file must list every dependency, as `uv pip compile` writes it.
    """
    folder = CACHE / "environments" / requirements.stem
    python = folder / "bin" / "python"
    installed = folder / "installed.txt"
    pins = requirements.read_text()
    if not (installed.exists() and installed.read_text() == pins):
        print(f"Installing {requirements.stem} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = ["install", "--quiet", "--disable-pip-version-check", "--no-deps", "-r", str(requirements)]
        subprocess.run([python, "-m", "pip", *install], check=True)
        # Written last, so that an interrupted install starts over.
        installed.write_text(pins)
    return python

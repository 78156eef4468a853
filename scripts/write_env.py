"""Write the `.env` that docker-compose.yml needs, with a random database password and admin key."""

import os
import secrets
from pathlib import Path


def write_env(path: Path) -> bool:
    """Return False, changing nothing, if the file exists: the database keeps its first password."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return False
    # Hexadecimal needs no quoting in a URL, a shell or a compose file.
    with os.fdopen(descriptor, "w") as file:
        file.write(f"POSTGRES_PASSWORD={secrets.token_hex(24)}\nBREAKEVEN_API_KEY={secrets.token_hex(24)}\n")
    return True


if __name__ == "__main__":
    env = Path(__file__).resolve().parents[1] / ".env"
    print(f"{'Wrote' if write_env(env) else 'Kept'} {env}; the admin key is its BREAKEVEN_API_KEY.")

"""A throw-away PostgreSQL cluster on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "open-sesame"


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    assert initdb, "PostgreSQL is missing; scripts/test installs it."
    return Path(initdb).resolve().parent


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def cluster():
    """Yields the URL of the running server, without a database name."""
    owner = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="iloop-postgres-") as folder:

        def run(program, *arguments, check=True):
            command = [_programs() / program, "-D", "data", *arguments]
            env = {"PATH": os.defpath, "LC_ALL": "C", "PGCTLTIMEOUT": "300"}
            done = subprocess.run(command, cwd=folder, user=owner, env=env, capture_output=True)
            assert not (check and done.returncode), done.stdout + done.stderr
            return done.returncode == 0

        password = Path(folder, "password")
        password.write_text(PASSWORD)
        if owner:
            shutil.chown(folder, owner)
            shutil.chown(password, owner)
        run(
            "initdb", "-U", "tester", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N"
        )
        for is_last_try in (False, False, True):  # Another test may take the port first.
            port = _free_port()
            options = f"-h 127.0.0.1 -p {port} -k '' -F"
            if run("pg_ctl", "start", "--wait", "-l", "log", "-o", options, check=is_last_try):
                break
        try:
            yield f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--wait", "-m", "immediate")

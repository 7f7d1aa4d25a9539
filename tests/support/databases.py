"""Running the SQL export in real databases. Each server has a folder of its own, and a socket there."""

import csv
import io
import math
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from sqlglot import exp

from tallytree_core.export import export
from tests.support.processes import wait_until


def nodes_in(database, tree, types, rows):
    dialect, run = database

    def literal(value):
        if isinstance(value, float) and math.isinf(value) and dialect == "mysql":
            value = math.copysign(sys.float_info.max, value)
        return exp.convert(value if value is None or isinstance(value, bool) else str(value)).sql(dialect)

    columns = ", ".join(f"{exp.to_identifier(name, quoted=True).sql(dialect)} {kind}" for name, kind in types.items())
    values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
    filled = f"CREATE TEMPORARY TABLE data ({columns}); INSERT INTO data VALUES {values};"
    return [int(row[-2]) for row in run(filled + export(tree, "sql", dialect, "data"))]


def nodes_in_sqlite(tree, kind, values):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE data (x {kind})")
        db.executemany("INSERT INTO data VALUES (?)", zip(values))
        return [row[-2] for row in db.execute(export(tree, "sql", "sqlite", "data"))]


@contextmanager
def postgres():
    """Gives a function from a script to the rows that it selects."""
    debians = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    programs = _folder_of("initdb", os.pathsep.join([os.environ["PATH"], *debians]))
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        shutil.chown(folder, user or os.geteuid())
        create = [programs / "initdb", "-A", "trust", "-U", "test", "-E", "UTF8", "--no-locale", "--no-sync", folder]
        try:
            subprocess.run(create, user=user, cwd=folder, check=True, capture_output=True)
        except PermissionError:
            pytest.skip(f"only root may run the PostgreSQL in {programs}, and it refuses root")
        server = [programs / "postgres", "-D", folder, "-k", folder, "-h", ""]
        client = [programs / "psql", "-X", "-qt", "--csv", "-v", "ON_ERROR_STOP=1", "-h", folder, "postgres", "test"]
        with _serving(server, client, {}, user=user, cwd=folder) as run:
            yield run


@contextmanager
def mysql():
    programs = _folder_of("mysqld")
    with tempfile.TemporaryDirectory() as folder:
        server = [programs / "mysqld", "--no-defaults", f"--datadir={folder}", *["--user=root"] * (os.geteuid() == 0)]
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        socket = f"--socket={folder}/socket"
        client = ["mysql", "--no-defaults", socket, "-uroot", "-N", "--default-character-set=utf8mb4", "mysql"]
        layout = {"delimiter": "\t", "quoting": csv.QUOTE_NONE}
        with _serving([*server, socket, "--skip-networking", "--mysqlx=OFF"], client, layout) as run:
            yield run


def _folder_of(program, path=None):
    if not (found := shutil.which(program, path=path)):
        pytest.skip(f"{program} is not installed")
    return Path(found).resolve().parent


@contextmanager
def _serving(server, client, layout, **options):
    def send(script):
        return subprocess.run(client, input=script, capture_output=True, encoding="utf-8", check=False)

    def run(script):
        done = send(script)
        assert not done.returncode, done.stderr
        return list(csv.reader(io.StringIO(done.stdout), **layout))

    with subprocess.Popen(server, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            wait_until(lambda: not send("SELECT 1").returncode, server[0])
            yield run
        finally:
            process.terminate()

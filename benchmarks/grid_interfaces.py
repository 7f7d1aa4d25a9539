"""The same jobs through each interface. Every method gives its answer in one plain form, to be compared."""

import json
import subprocess

import orjson
import polars as pl
import urllib3

from tests.support.processes import TALLYTREE, clean_environment

NAME = "grid"


def sorted_cells(frame):
    return frame.cast({pl.selectors.integer(): pl.Int64}).sort(pl.all())


class Sdk:
    def __init__(self, client):
        self._client = client

    def load(self, path):
        self._dataset = self._client.upload(NAME, path, replace=True)
        return self._dataset.rows

    def append(self, path):
        return self._dataset.append(path).rows

    def count(self, where):
        return self._dataset.count(where)

    def counts(self, queries):
        return self._dataset.counts(queries)

    def crosstab(self, by):
        return self._dataset.crosstab(by).to_polars()

    def independence(self, x, y, given):
        return self._dataset.independence(x, y, [given]).statistic

    def train(self, settings):
        self._tree = self._dataset.train(**settings)
        return self._tree.risk.estimate

    def score(self):
        return self._tree.predict(self._dataset).to_polars()["node"]

    def draw(self):
        return self._tree.export("svg")


class Http:
    """JSON wherever the route has it, over one kept connection."""

    def __init__(self, url):
        self._pool = urllib3.connection_from_url(url)

    def _send(self, path, body=None, method="POST"):
        answer = self._pool.request(method, f"/v1/{path}", body=body if type(body) is not dict else orjson.dumps(body))
        assert answer.status < 300, answer.data
        return answer.data

    def _ask(self, route, **body):
        return orjson.loads(self._send(f"datasets/{NAME}/{route}", body))

    def load(self, path):
        return orjson.loads(self._send(f"datasets/{NAME}?replace=true", path.read_bytes(), "PUT"))["rows"]

    def append(self, path):
        return orjson.loads(self._send(f"datasets/{NAME}/rows", path.read_bytes()))["rows"]

    def count(self, where):
        return self._ask("count", where=where)["count"]

    def counts(self, queries):
        return self._ask("counts", queries=queries)["counts"]

    def crosstab(self, by):
        found = self._ask("crosstab", by=by)
        return pl.DataFrame(found["columns"] | {"count": found["counts"]})

    def independence(self, x, y, given):
        return self._ask("independence", x=x, y=y, given=[given])["statistic"]

    def train(self, settings):
        self._tree = orjson.loads(self._send("trainings?wait=60", {"dataset": NAME, **settings}))["id"]
        return orjson.loads(self._send(f"trees/{self._tree}", method="GET"))["risk"]["estimate"]

    def score(self):
        return pl.read_ipc(self._send(f"trees/{self._tree}/predict?format=arrow&only=node", {"dataset": NAME}))["node"]

    def draw(self):
        return self._send(f"trees/{self._tree}/export?format=svg", method="GET").decode()


class CommandLine:
    """A whole process for each call, with --url."""

    def __init__(self, url, folder):
        self._url, self._folder = url, folder

    def _run(self, *words):
        command = [*TALLYTREE, *map(str, words), "--url", self._url]
        environment = clean_environment(PYTHONDONTWRITEBYTECODE="")
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    def load(self, path):
        return json.loads(self._run("upload", NAME, path, "--replace", "--json"))["rows"]

    def append(self, path):
        return json.loads(self._run("append", NAME, path, "--json"))["rows"]

    def count(self, where):
        return int(self._run("count", NAME, "--where", json.dumps(where)))

    def counts(self, queries):
        (self._folder / "queries.json").write_bytes(orjson.dumps(queries))
        return list(map(int, self._run("count", NAME, "--queries", self._folder / "queries.json").split()))

    def crosstab(self, by):
        self._run("crosstab", NAME, *by, "-o", self._folder / "cells.arrow")
        return pl.read_ipc((self._folder / "cells.arrow").read_bytes())

    def independence(self, x, y, given):
        return json.loads(self._run("independence", NAME, x, y, "--given", given, "--json"))["statistic"]

    def train(self, settings):
        (self._folder / "settings.json").write_bytes(orjson.dumps(settings))
        tree = json.loads(self._run("train", NAME, "--settings", self._folder / "settings.json", "--json"))
        self._tree = tree["id"]
        return tree["risk"]["estimate"]

    def score(self):
        self._run("predict", self._tree, NAME, "-o", self._folder / "scores.arrow")
        return pl.read_ipc((self._folder / "scores.arrow").read_bytes())["node"]

    def draw(self):
        return self._run("export", self._tree, "--format", "svg").decode()

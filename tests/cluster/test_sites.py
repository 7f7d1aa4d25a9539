"""Datasets whose rows stay at their sites."""

import subprocess
import uuid

import polars as pl
import pytest

from tallytree_core.table.load import load
from tallytree_core.table.manifest import Manifest, PartRef
from tallytree_core.table.table import Site
from tallytree_schemas.datasets import ColumnSpec, ReadOptions
from tallytree_schemas.errors import DoesNotFit
from tallytree_workers.cluster import keys
from tallytree_workers.cluster.broker import Broker
from tallytree_workers.cluster.messages import Heartbeat, Order, Report
from tallytree_workers.runner import Task
from tallytree_workers.settings import WorkerSettings
from tallytree_workers.sites.reconcile import reconcile
from tallytree_workers.sites.source import Source
from tests.support.cluster import Cluster, expected, grown, settled, shoppers, start, upload
from tests.support.processes import TALLYTREE, another_release, clean_environment, wait_until

# The sites differ in their categories, in the order of their columns, and in whether `spend` has fractions.
NORTH = shoppers(3000, seed=1).filter(pl.col("region") != "south").with_columns(pl.col("spend").cast(pl.Int64))
SOUTH = shoppers(3000, seed=2).filter(pl.col("plan") != "basic")
JOINED = pl.concat([NORTH, SOUTH], how="vertical_relaxed")
SHARE = [word for column in JOINED.columns for word in ("--share", column)]
SECRET = "patient-name"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    north = NORTH.with_columns(pl.lit(SECRET).alias("secret"))
    north.head(1000).write_csv(folder / "north-1.csv")
    north.slice(1000).write_csv(folder / "north-2.csv")
    SOUTH.select(reversed(SOUTH.columns)).with_columns(only_here=1).write_parquet(folder / "south.parquet")
    with Cluster(folder / "store") as cluster:
        cluster.folder = folder
        cluster.north = cluster.add_worker("--source", f"sales={folder}/north-*.csv", "--site", "north", *SHARE)
        cluster.south = cluster.add_worker("--source", f"sales={folder}/south.*", "--site", "south", "--share", "*")
        cluster.wait_for_workers(2)
        yield cluster


def ask(cluster, route, **body):
    return cluster.http.post(f"/v1/datasets/sales/{route}", json=body)


def test_the_sites_make_one_dataset_of_the_columns_that_all_share(cluster):
    (info,) = cluster.http.get("/v1/datasets").json()["datasets"]
    assert (info["name"], info["rows"], info["sites"]) == ("sales", JOINED.height, ["north", "south"])
    columns = {column["name"]: (column["type"], column["missing"]) for column in info["columns"]}
    assert list(columns) == JOINED.columns
    assert (columns["spend"], columns["age"]) == (("number", 0), ("integer", JOINED["age"].null_count()))
    assert any("only_here" in note for note in info["notes"])
    assert {(worker["site"], *worker["sources"]) for worker in cluster.listed()} == {
        ("north", "sales"),
        ("south", "sales"),
    }


@pytest.mark.parametrize(
    "settings", [{}, {"target": "spend", "where": {"plan": ["plus", "premium"]}, "validation": {"holdout": 0.2}}]
)
def test_the_tree_is_that_of_the_joined_table(cluster, settings):
    assert grown(cluster.http, start(cluster.http, "sales", **settings)) == expected(JOINED, **settings)
    cluster.wait_until_tidy()


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("count", {"where": {}}),
        ("count", {"where": {"region": "south", "spend": {"gt": 99.5}}}),
        ("count", {"where": {"age": "old"}}),
        ("count", {"where": {"secret": SECRET}}),
        ("counts", {"queries": [{"plan": "basic"}, {"age": None}, {"shop": {"not": "s1"}}, {"plan": "none"}]}),
        ("counts", {"queries": []}),
        ("crosstab", {"by": ["plan", "region", "age"], "where": {"y": "yes"}}),
        ("crosstab", {"by": ["spend", "y"], "bins": {"spend": 5}}),
        ("crosstab", {"by": ["shop"], "top": 3}),
        ("crosstab", {"by": ["shop"], "where": {"plan": "none"}}),
        ("independence", {"x": "plan", "y": "y", "given": ["region"]}),
    ],
)
def test_answers_are_those_of_the_joined_table(cluster, route, body):
    upload(cluster.http, "joined", JOINED)
    joined = cluster.http.post(f"/v1/datasets/joined/{route}", json=body).json()
    cluster.http.delete("/v1/datasets/joined")
    assert ask(cluster, route, **body).json() | {"version": 1} == joined | {"version": 1}


def test_a_table_of_queries_is_summed(cluster):
    headers = {"Content-Type": "text/csv"}
    answer = cluster.http.post("/v1/datasets/sales/counts", content="plan,y\nplus,yes\n,no\n", headers=headers)
    assert answer.json()["counts"] == [JOINED.filter(plan="plus", y="yes").height, JOINED.filter(y="no").height]


def test_what_needs_the_rows_is_refused(cluster):
    tree = start(cluster.http, "sales", max_depth=1)
    settled(cluster.http, tree)
    assert cluster.http.post(f"/v1/trees/{tree}/predict", json={"dataset": "sales"}).status_code == 422
    assert cluster.http.post("/v1/datasets/sales/rows", content=SOUTH.write_csv()).status_code == 409
    assert cluster.http.patch("/v1/datasets/sales", json={"types": {"age": "text"}}).status_code == 409
    assert cluster.http.get("/v1/datasets/sales/adtree").status_code == 409


def test_the_store_holds_neither_rows_nor_unshared_columns(cluster):
    stored = [path for path in cluster.service.data_dir.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in path.read_bytes() for path in stored)


@pytest.mark.parametrize("column", ["secret", "plan"])
def test_a_site_keeps_to_its_own_list_whatever_an_order_asks(cluster, column):
    id = next(worker["id"] for worker in cluster.listed() if worker["site"] == "north")
    fingerprint = Heartbeat.model_validate_json(cluster.redis.get(keys.heartbeat(id))).sources["sales"]
    part = PartRef(shard="", rows=0, checksum="", site=Site(dataset="sales", name="north", fingerprint=fingerprint))
    me = uuid.uuid4().hex
    specs = Manifest(specs=[ColumnSpec(name=column, type="text")], parts=[]).model_dump_json()
    cluster.redis.set(keys.presence(me), "", ex=60)
    cluster.redis.hset(
        keys.job(me, me), mapping={keys.SPECS: specs, "in": f'{{"axes": [["{column}", null]], "where": {{}}}}'}
    )
    Broker(cluster.redis, me).send(
        id, Order(id=me, service=me, job=me, task=Task("", "cells", "", ("in",), ("out",)), parts=[part])
    )
    report = Report.model_validate_json(wait_until(lambda: cluster.redis.lpop(keys.inbox(me)), "a report"))
    answered = cluster.redis.hexists(keys.job(me, me), "out")
    cluster.redis.delete(keys.job(me, me), keys.presence(me))
    assert (answered, report.problem and report.problem.code) == (
        (False, "forbidden") if column == "secret" else (True, None)
    )


def test_a_site_that_cannot_join_stops_the_dataset_until_it_leaves(cluster):
    (cluster.folder / "west.csv").write_text("other\n1\n")
    with cluster.worker("--source", f"sales={cluster.folder}/west.csv", "--share", "other") as west:
        cluster.wait_for_workers(3)
        (note,) = [note for worker in cluster.listed() for note in worker["notes"]]
        assert "no column in common" in note
        assert ask(cluster, "count").json()["detail"] == note
        west.popen.terminate()
        wait_until(lambda: ask(cluster, "count").json().get("count") == JOINED.height, "the dataset to be whole")


def test_a_site_of_another_release_is_named_and_not_left_out(cluster, tmp_path):
    options = "--source", f"sales={cluster.folder}/north-1.csv", "--site", "east", *SHARE
    with cluster.worker(*options, **another_release(tmp_path)) as east:
        detail = wait_until(lambda: ask(cluster, "count").json().get("detail"), "a refusal")
        assert "'east' of dataset 'sales' runs release 0.0.1" in detail
        east.popen.terminate()
        wait_until(lambda: ask(cluster, "count").json().get("count") == JOINED.height, "the dataset to be whole")


def test_a_missing_site_stops_counts_and_trainings_by_name_until_it_returns(cluster):
    waiting = start(cluster.http, "sales", step=True)
    settled(cluster.http, waiting)
    cluster.south.kill()
    cluster.service.kill()
    cluster.service.start()
    cluster.http.post(f"/v1/trainings/{waiting}/levels/0/merge").raise_for_status()
    problems = [
        ask(cluster, "count").json(),
        ask(cluster, "crosstab", by=["y"]).json(),
        settled(cluster.http, waiting)["error"],
        cluster.http.post("/v1/trainings", json={"dataset": "sales", "target": "y"}).json(),
    ]
    assert {(problem["code"], problem["site"]) for problem in problems} == {("site_missing", "south")}
    SOUTH.head(100).write_parquet(cluster.folder / "south.parquet")
    cluster.south.start()
    cluster.wait_for_workers(2)
    assert ask(cluster, "count").json()["count"] == NORTH.height + 100


def test_deleting_the_dataset_forgets_a_site_that_has_gone(cluster):
    cluster.south.popen.terminate()
    cluster.wait_for_workers(1)
    cluster.http.delete("/v1/datasets/sales").raise_for_status()
    cluster.wait_for_workers(1)
    assert ask(cluster, "count").json()["count"] == NORTH.height


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--source", "d=d.csv"], "--share"),
        (["--source", "d.csv", "--share", "a"], "NAME=GLOB"),
        (["--source", "d=*.parquet", "--share", "a"], "no file matches"),
        (["--source", "d=d.csv", "--share", "regoin"], "Did you mean 'region'?"),
    ],
)
def test_a_site_that_is_set_up_wrongly_says_so(cluster, tmp_path, options, words):
    SOUTH.write_csv(tmp_path / "d.csv")
    environment = clean_environment(TALLYTREE_REDIS_URL=cluster.server.url, COLUMNS="500")
    ended = subprocess.run(
        [*TALLYTREE, "worker", *options], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert ended.returncode
    assert words in ended.stderr


@pytest.mark.parametrize(
    ("one", "other", "kind", "values"),
    [
        ("1\n2", "2.5", "number", [1, 2, 2.5]),
        ("1\n2", "007\nx", "text", ["1", "2", "007", "x"]),
        ("NA\nNA", "3", "integer", [None, None, 3]),
        ("-99\n-99", "3\n-99", "integer", [None, None, 3, None]),
        (f"{2**53 + 1}", "1.5", "text", [f"{2**53 + 1}", "1.5"]),
        ("2020-01-02", "2020-01-02 10:00:00", "datetime", ["2020-01-02 00:00:00", "2020-01-02 10:00:00"]),
    ],
)
def test_types_widen_as_in_a_joined_file(tmp_path, one, other, kind, values):
    tables = {}
    for site, cells in (("one", one), ("other", other)):
        (tmp_path / site).write_text(f"x\n{cells}\n")
        tables[site] = load(tmp_path / site, ReadOptions(missing=["-99"])).table
    (spec,), _ = reconcile(tables)
    pieces = [part.piece(spec) for table in tables.values() for part in table.parts]
    read = [value for piece in pieces for value in piece.values.gather(piece.codes)]
    assert (spec.type, list(map(str, read)) if kind == "datetime" else read) == (kind, values)


@pytest.mark.parametrize(
    ("other", "order", "settled"), [("bc", "abcd", True), ("cb", "acbd", True), ("ec", "abecd", False)]
)
def test_orders_merge_and_one_that_is_left_open_is_noted(other, order, settled):
    orders = {"one": "abd", "other": f"a{other}d"}
    frames = {site: pl.DataFrame({"x": ["a"]}, {"x": pl.Enum(list(each))}) for site, each in orders.items()}
    (spec,), notes = reconcile({site: load(frame).table for site, frame in frames.items()})
    assert ("".join(spec.order), not notes) == (order, settled)


def test_a_site_that_reads_its_files_another_way_is_another_version(tmp_path):
    (file := tmp_path / "days.csv").write_text("day\n03/04/2020\n01/05/2020\n")
    given = {"redis_url": "redis://unused", "source": [f"s={file}"], "share": ["*"]}
    ways = [WorkerSettings(**given, read_options={"date_order": order}) for order in ("dmy", "dmy", "mdy")]
    first, again, other = (Source([str(file)], settings).fingerprint for settings in ways)
    assert first == again != other


@pytest.mark.parametrize("values", [[1, 9], [9, 9]])
def test_sites_that_mean_different_things_by_a_code_are_refused(values):
    table = load({"x": values}).table
    declared = table.with_parts(table.parts, [table.specs[0].model_copy(update={"missing_values": ["9"]})])
    with pytest.raises(DoesNotFit, match="missing codes"):
        reconcile({"one": table, "other": declared})

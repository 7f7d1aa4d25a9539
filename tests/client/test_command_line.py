"""Real processes, with no terminal."""

import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import fields
from datetime import datetime
from math import inf

import polars as pl
import pytest

import tallytree
from tallytree.cli import counting, options, running, training
from tallytree_schemas.adtree import ADTreeRequest
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.settings import TreeSettings, Validation
from tallytree_service.settings import ServiceSettings
from tallytree_workers.settings import WorkerSettings
from tests.support.processes import TALLYTREE, Process, Redis, Service, free_port, wait_until
from tests.support.shared import shared_path


@pytest.fixture
def stored(service, name, customers):
    """The arguments that name the customers on a running service."""
    with tallytree.connect(service.url) as client:
        client.upload(name, customers)
    return name, "--url", service.url


@pytest.fixture
def tree_json(customers_tree, tmp_path):
    customers_tree.save(tmp_path / "tree.json")
    return "tree.json"


@pytest.mark.parametrize(
    ("group", "schema", "elsewhere"),
    [
        (training.Settings, TreeSettings, {"where", "validation", "weight"}),
        (training.Validation, Validation, set()),
        (options.Reading, ReadOptions, set()),
        (counting.Variant, ADTreeRequest, set()),
        (running.Service, ServiceSettings, {"api_key", "read_key"}),
        (running.Worker, WorkerSettings, {"api_key"}),
    ],
)
def test_every_setting_has_an_option_of_its_name(group, schema, elsewhere):
    assert {field.name for field in fields(group)} ^ schema.model_fields.keys() == elsewhere


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *TALLYTREE[1:], "train", "-h"], capture_output=True)
    imported = set(re.findall(r"\| +(\w+)$", done.stderr.decode(), re.MULTILINE))
    assert b"Examples:" in done.stdout
    assert "click" in imported
    assert not imported & {"numpy", "numba", "polars", "tallytree_service", "rich"}


@pytest.mark.parametrize(
    "words",
    [
        "count NAME plan=basic",
        "crosstab NAME plan age -o t.csv",
        "crosstab NAME plan churned",
        "independence NAME plan churned",
        "describe NAME",
        "append NAME more.csv",
        "upload NAME more.csv --replace",
        "predict TREE NAME",
    ],
)
def test_asking_a_service_imports_nothing_heavy(run, service, stored, customers, tmp_path, words):
    customers.head(9).write_csv(tmp_path / "more.csv")
    with tallytree.connect(service.url) as client:
        tree = client.dataset(stored[0]).train("churned", max_depth=1)
    words = words.replace("NAME", stored[0]).replace("TREE", tree.id).split()
    imported = set(re.findall(r"(?m)\| +(\w+)$", run(*words, *stored[1:], PYTHONPROFILEIMPORTTIME="1").stderr))
    assert "click" in imported
    assert not imported & {"numpy", "polars", "pydantic", "rich"}


@pytest.mark.parametrize("by", [["when", "size"], ["size", "x"], ["x", "when", "size"]])
def test_a_cross_table_reads_as_the_sdk_shows_it(run, service, name, by):
    """The first row lacks the first category of the next column, whose order is declared."""
    size = pl.Series(["large", "small", None], dtype=pl.Enum(["small", "large"]))
    frame = pl.DataFrame({"when": [datetime(2020, 1, day, 5) for day in (1, 2, 2)], "size": size, "x": [1.5, inf, 2]})
    with tallytree.connect(service.url) as client:
        expected = client.upload(name, frame).crosstab(by).to_text()
    assert run("crosstab", name, *by, "--url", service.url).stdout == expected + "\n"


@pytest.mark.parametrize("format", ["csv", "json"])
def test_a_stored_tree_scores_as_its_file_does(run, service, stored, tmp_path, format):
    with tallytree.connect(service.url) as client:
        tree = client.dataset(stored[0]).train("churned", max_depth=1)
    tree.save(tmp_path / "tree.json")
    words = [*stored, "--where", "age<30", "--format", format]
    assert run("predict", tree.id, *words).stdout == run("predict", "tree.json", *words).stdout


def test_counting_the_titanic(run):
    assert run("count", shared_path("data/titanic.csv"), "sex=female", "pclass=1").stdout == "144\n"


def test_standard_input_is_read_and_the_scratch_store_removed(run, tmp_path):
    done = run("count", "-", "a=", "--missing", "x", "--delimiter", "\\t", input="a\tb\nx\t1\ny\t2\n", TMPDIR=tmp_path)
    assert done.stdout == "1\n"
    assert not list(tmp_path.iterdir())


def test_counts_on_a_service(run, stored, customers, tmp_path):
    plans = [(customers["plan"] == plan).sum() for plan in ("basic", "plus")]
    assert json.loads(run("count", *stored, "--where", '{"plan": "basic"}', "--json").stdout) == {"count": plans[0]}
    assert run("count", *stored, "--queries", "-", input="plan\nbasic\nplus\n").stdout.split() == list(map(str, plans))
    run("crosstab", *stored, "plan", "churned", "plan!=premium", "-o", "cells.parquet")
    cells = pl.read_parquet(tmp_path / "cells.parquet")
    assert cells.group_by("plan", maintain_order=True).agg(pl.sum("count"))["count"].to_list() == plans
    test = run("independence", *stored, "payment", "churned", "--given", "contract,plan")
    assert re.fullmatch(r"chi-square [\d.]+, df 27, p [\d.e-]+\n", test.stdout)


def test_from_a_file_to_a_tree_to_scores(run, customers_csv, customers, customers_tree, tmp_path):
    done = run("train", customers_csv, "--target", "churned", "-o", "tree.json", "-o", "tree.svg", "-o", "-")
    assert tallytree.load_tree(tmp_path / "tree.json").nodes == customers_tree.nodes
    assert (tmp_path / "tree.svg").read_text().count("<svg") == 1
    assert "contract" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr

    run("predict", "tree.json", customers_csv, "-o", "scored.csv")
    scored = pl.read_csv(tmp_path / "scored.csv")
    assert scored.select(customers.columns).equals(customers)
    assert scored["node"].to_list() == customers_tree.predict(customers).node

    north = (customers["region"] == "north").sum()
    judged = run("evaluate", "tree.json", customers_csv, "region=north").stdout
    assert f"on {north:,} rows" in judged
    rates = [float(rate) for rate in re.findall(r"(?m)^ +\d+ +[\d,]+ +([\d.]+)%", judged)]
    assert len(rates) == len(customers_tree.leaves)
    assert rates == sorted(rates, reverse=True)
    sql = run("export", "-", "-f", "sql", "--dialect", "mysql", "--table", "t", input=customers_tree.export("json"))
    assert sql.stdout.strip() == customers_tree.export("sql", dialect="mysql", table="t").strip()


def test_training_options_become_settings(run, stored, tmp_path):
    (tmp_path / "settings.json").write_text('{"target": "churned", "max_depth": 5, "bins": 4}')
    words = (
        "age>=20 --settings settings.json --max-depth 1 --predictors plan,age --predictors support_calls "
        "--types support_calls=nominal --order plan=basic,plus,premium --cuts age=30,50 --costs yes,no=2.5 "
        "--frequency weight --round-frequency --method exhaustive --statistic likelihood_ratio --alpha-split 0.1 "
        "--min-parent 2% --min-child 20 --no-bonferroni --force-first age --holdout 0.25 --seed 3 --json"
    )
    tree = tallytree.load_tree(run("train", *stored, *words.split()).stdout.encode())
    assert tree.settings == TreeSettings(
        target="churned",
        where={"age": {"ge": 20}},
        max_depth=1,
        bins=4,
        predictors=["plan", "age", "support_calls"],
        types={"support_calls": "nominal"},
        order={"plan": ["basic", "plus", "premium"]},
        cuts={"age": ["30", "50"]},
        costs={"yes": {"no": 2.5}},
        frequency="weight",
        round_frequency=True,
        method="exhaustive",
        statistic="likelihood_ratio",
        alpha_split=0.1,
        min_parent="2%",
        min_child=20,
        bonferroni=False,
        force_first="age",
        validation=Validation(holdout=0.25, seed=3),
    )
    assert tree.nodes[1].condition.le in (30, 50)


def test_steering_by_option_and_by_answer(run, stored):
    done = run("train", *stored, "-t", "churned", "--step", "--choose", "1=", "--json", input="nonsense\nchannel\n")
    root, first, second, *_ = tallytree.load_tree(done.stdout.encode()).nodes
    assert [(node.split_predictor, node.forced) for node in (root, second)] == [("channel", True), ("contract", False)]
    assert first.split_predictor is None
    assert "'nonsense' is not among" in done.stderr


def test_looking_after_a_service(run, service, name, customers_csv, customers):
    def ask(*words, **options):
        return run(*words, TALLYTREE_URL=service.url, **options).stdout

    assert f"{name}: 6,000 rows, 14 columns, version 1" in ask("upload", name, customers_csv)
    ask("upload", name, customers_csv, status=1)
    with tallytree.connect(service.url) as client:
        tree = client.dataset(name).train("churned", max_depth=1)
    assert json.loads(ask("append", name, "-", "--json", input=customers.head(9).write_csv()))["rows"] == 6009
    assert json.loads(ask("evaluate", tree.id, name, "--url", service.url, "--since-version", 1, "--json"))["n"] == 9
    assert len(ask("predict", tree.id, name, "--url", service.url).splitlines()) == 6010
    assert "version 3" in ask("retype", name, "age=text")
    assert json.loads(ask("adtree", name, "--mcv-ratio", "none", "--json"))["options"]["mcv_ratio"] is None
    assert re.search(rf"{name} +6,009 +14 +3", ask("datasets"))
    assert re.search(rf"{tree.id} +{name} +churned +succeeded", ask("trainings"))
    ask("delete", "dataset", name)
    assert tree.id in ask("trees")
    ask("delete", "tree", tree.id)
    assert tree.id not in [each["id"] for each in json.loads(ask("trees", "--json"))["trees"]]


def test_an_option_settles_a_doubtful_retype(run, service, name):
    with tallytree.connect(service.url) as client:
        dataset = client.upload(name, {"price": ["1,234"]})
        assert "--decimal" in run("retype", name, "price=number", "--url", service.url, status=2).stderr
        run("retype", name, "price=number", "--url", service.url, "--decimal", ",")
        assert dataset.count({"price": 1.234}) == 1


def test_a_store_and_its_backup(run, tmp_path):
    run("upload", "t", "-", "--data-dir", "store", input="a\n1\n2\n")
    run("backup", "store", "copy")
    with tallytree.open(tmp_path / "copy") as client:
        assert client.dataset("t").count({"a": 2}) == 1


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("count absent.csv", 2, "There is no file 'absent.csv'"),
        ("count STORED regoin=north", 2, "Did you mean 'region'?"),
        ("crosstab STORED plan=basic", 2, "at least one column"),
        ("train STORED -t churned --predictors age plan", 2, "joined by commas"),
        ("count STORED --missing x", 2, "--missing is for reading a file"),
        ("train STORED -t churned --weight weight", 2, "frequency"),
        ("train STORED -t churned --choose 999=age", 2, "no node 999"),
        ("predict out/absent.json STORED", 2, "There is no file 'out/absent.json'"),
        ("predict 5f3a STORED", 2, "There is no tree '5f3a'"),
        ("train absent.csv", 2, "--target"),
        ("train absent.csv -t y -o tree.png", 2, "does not tell the format"),
        ("train absent.csv -t y -o nowhere/tree.json", 2, "no folder 'nowhere'"),
        ("datasets --data-dir absent", 2, "no store"),
        ("datasets --url NOWHERE", 1, "does not answer"),
        ("serve --api-key secret", 2, "No such option"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(run, stored, tmp_path, words, status, message):
    words = words.replace("STORED", " ".join(stored)).replace("NOWHERE", f"http://127.0.0.1:{free_port()}")
    done = run(*words.split(), status=status)
    assert message in done.stderr
    assert done.stdout == ""
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tree_json, tmp_path):
    (tmp_path / "tree.svg").write_text("old")
    limited = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *TALLYTREE, "export", tree_json, "-o", "tree.svg"]
    done = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "Error: tree.svg: File too large.\n")
    assert (tmp_path / "tree.svg").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["tree.json", "tree.svg"]


def test_a_closed_pipe_is_no_error_worth_a_word(tree_json, customers_csv, tmp_path):
    command = [*TALLYTREE, "predict", tree_json, customers_csv]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"customer_id,")
        process.stdout.close()
        assert [line for line in process.stderr if not line.startswith(b"Compiling")] == []


@pytest.mark.parametrize(
    ("redirection", "status", "error"),
    [("<&-", 2, "Error: The file is empty.\n"), (">&-", 0, ""), ("--missing 2>&-", 2, "")],
)
def test_a_closed_standard_stream_is_an_empty_one(redirection, status, error):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *TALLYTREE, "describe", "-"]
    done = subprocess.run(command, input="a\nx\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, "")
    assert re.sub("Compiling.*\n", "", done.stderr) == error


def test_a_file_named_as_a_dataset_gets_a_hint(run, service, customers_csv):
    assert "tallytree upload" in run("count", customers_csv, "--url", service.url, status=2).stderr


def test_a_surveys_columns_are_described_in_its_own_words(run):
    assert re.search(r"(?m)^vote .* Voted last national", run("describe", shared_path("data/ESS8PL.sav")).stdout)


def test_users_text_is_inert(run, service, name, hostile):
    with tallytree.connect(service.url) as client:
        client.upload(name, hostile)
    place, column = (name, "--url", service.url), hostile.columns[0]
    table = run("crosstab", *place, column).stdout
    assert "[/bold][red]" in table
    assert "\x1b" not in table + run("count", *place, f"{column}<1", status=2).stderr
    assert not re.search(r'(?m)^"?=', run("crosstab", *place, column, "--format", "csv").stdout)


def test_a_terminal_gets_no_control_characters_even_in_csv(service, name, hostile):
    with tallytree.connect(service.url) as client:
        client.upload(name, hostile)
    screen, terminal = os.openpty()
    command = [*TALLYTREE, "crosstab", name, hostile.columns[0], "--url", service.url, "--format", "csv"]
    with os.fdopen(screen, "rb") as shown, os.fdopen(terminal, "wb") as output:
        subprocess.run(command, stdout=output, check=True)
        text = shown.read1()
    assert rb"\x1b[31m" in text
    assert b"\x1b" not in text


def test_ctrl_c_cancels_the_training_on_the_service(customers, tmp_path):
    with (
        Redis() as redis,
        Service(tmp_path, "--redis-url", redis.url) as service,
        tallytree.connect(service.url) as client,
    ):
        client.upload("customers", customers)
        with Process([*TALLYTREE, "train", "customers", "--url", service.url, "-t", "churned"]) as command:
            wait_until(lambda: "is queued" in command.output, "the reason that nothing happens")
            command.popen.send_signal(signal.SIGINT)
            assert command.popen.wait() == 130
            assert "Traceback" not in command.output
        assert client.training(client.trainings()[0].id).wait().status == "canceled"


def test_the_demo_serves_what_it_prints_and_leaves_nothing(tmp_path):
    with Process([*TALLYTREE, "demo", "--port", 0, "--rows", 5000], TMPDIR=str(tmp_path)) as demo:
        url = wait_until(lambda: re.search(r"http://\S+", demo.output), "the demo's URL")[0]
        with tallytree.connect(url) as client:
            assert client.dataset("customers").count() == 5000
            assert str(client.tree(client.trees()[0].id)) in demo.output
        demo.popen.terminate()
        demo.popen.wait()
        assert "Traceback" not in demo.output
    assert not list(tmp_path.iterdir())


def test_the_first_run_says_that_it_compiles_and_can_be_interrupted(customers, tmp_path):
    customers.write_parquet(table := tmp_path / "customers.parquet")
    (scratch := tmp_path / "scratch").mkdir()
    command = [*TALLYTREE, "train", table, "-t", "churned"]
    with Process(command, NUMBA_CACHE_DIR=str(tmp_path / "cache"), TMPDIR=str(scratch)) as first:
        wait_until(lambda: "Compiling" in first.output, "the notice")
        first.popen.send_signal(signal.SIGINT)
        assert first.popen.wait() == 130
        assert len(first.output.splitlines()) == 1
    assert not list(scratch.iterdir())

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from tallytree_core.table.load import load
from tallytree_core.table.where import matching_rows
from tallytree_schemas.adtree import ADTreeRequest
from tallytree_schemas.counts import CrosstabQuery
from tallytree_schemas.datasets import ReadOptions, Retype
from tallytree_schemas.errors import (
    Conflict,
    DamagedShard,
    DatasetExists,
    DoesNotFit,
    InvalidRequest,
    StoreUnusable,
    UnknownDataset,
    UnreadableFile,
)
from tallytree_service.engine import Engine
from tallytree_service.settings import ServiceSettings
from tallytree_service.store.backup import back_up
from tests.support.processes import wait_until

PLAIN = ReadOptions()


def opened(folder):
    return closing(Engine(ServiceSettings(data_dir=folder), durable=False))


def shard_files(engine):
    return sorted(engine.store.shard_folder.iterdir())


def tallies(engine, name, column):
    found = engine.counting.crosstab(name, CrosstabQuery(by=[column]))
    return dict(zip(found.frame[column], found.counts.tolist(), strict=True))


@pytest.fixture
def csv(tmp_path):
    def write(text):
        path = tmp_path / f"{hash(text)}.csv"
        path.write_text(text)
        return path

    return write


def test_a_dataset_survives_a_restart(tmp_path, csv):
    with opened(tmp_path / "store") as engine:
        engine.datasets.create("t", csv("x;y\n1,5;a\n2,25;b\n"), PLAIN)
        info = engine.datasets.append("t", csv("Y,x\nc,1.5\n"), PLAIN)
    with opened(tmp_path / "store") as engine:
        assert engine.datasets.get("t").info == info
        assert tallies(engine, "t", "x") == {1.5: 2, 2.25: 1}
        assert engine.datasets.rows_at("t", 1) == 2


def test_shards_survive_a_257th_category_and_whole_numbers_turning_decimal(engine):
    engine.datasets.create("t", pl.DataFrame({"x": range(255)}), PLAIN)
    assert engine.counting.count("t", {"x": 254}) == (1, 1)
    engine.datasets.append("t", pl.DataFrame({"x": range(254, 300)}), PLAIN)
    assert engine.counting.counts("t", [{"x": 254}, {"x": 299}, {"x": 0}])[0].tolist() == [2, 1, 1]
    info = engine.datasets.append("t", pl.DataFrame({"x": [0.5, 254.0]}), PLAIN)
    assert (info.columns[0].type, info.columns[0].distinct) == ("number", 301)
    assert engine.counting.counts("t", [{"x": 254}, {"x": 0.5}])[0].tolist() == [3, 1]


def test_retyping_reads_the_values_as_they_were_written(engine, csv):
    engine.datasets.create("t", csv("x,y\n1.50,a\n1.5,b\nNA,c\n"), PLAIN)
    assert tallies(engine, "t", "x") == {1.5: 2, None: 1}
    engine.datasets.retype("t", Retype(types={"x": "text"}))
    assert tallies(engine, "t", "x") == {"1.5": 1, "1.50": 1, "NA": 1}
    with pytest.raises(DoesNotFit):
        engine.datasets.retype("t", Retype(types={"y": "integer"}))
    assert engine.datasets.get("t").version == 2


def test_an_ambiguous_retype_takes_the_option_that_settles_it(engine, csv):
    engine.datasets.create("t", csv("x;y\n1,234;a\n"), ReadOptions(text=["x"]))
    engine.datasets.retype("t", Retype(types={"x": "number"}, decimal=","))
    assert tallies(engine, "t", "x") == {1.234: 1}


def test_a_refused_change_leaves_all_as_it_was(engine, csv):
    info = engine.datasets.create("t", csv("x,y\n1,a\n"), PLAIN)
    files = shard_files(engine)
    with pytest.raises(DatasetExists):
        engine.datasets.create("t", csv("x\n1\n"), PLAIN)
    with pytest.raises(UnreadableFile):
        engine.datasets.create("t", csv("x,y\n1,2\n3,4\n1,2,3\n5,6\n"), PLAIN, replace=True)
    with pytest.raises(DoesNotFit):
        engine.datasets.append("t", csv("x,y\n2,b\nthree,c\n"), PLAIN)
    assert (engine.datasets.get("t").info, shard_files(engine)) == (info, files)


@pytest.mark.parametrize("name", ["", "..", "../up", "a/b", "-x", "x" * 129, "a\n"])
def test_a_name_is_never_a_path(engine, name):
    with pytest.raises(InvalidRequest):
        engine.datasets.create(name, pl.DataFrame({"x": [1]}), PLAIN)


def test_a_retried_append_counts_once_even_after_a_restart(tmp_path, csv):
    with opened(tmp_path / "store") as engine:
        engine.datasets.create("t", csv("x\n1\n"), PLAIN)
        assert [engine.datasets.append("t", csv("x\n2\n"), PLAIN, key).rows for key in "aab"] == [2, 2, 3]
    with opened(tmp_path / "store") as engine:
        assert engine.datasets.append("t", csv("x\n2\n"), PLAIN, "a").rows == 3
        with pytest.raises(Conflict, match="other rows"):
            engine.datasets.append("t", csv("x\n3\n"), PLAIN, "a")


def test_a_key_tells_frames_apart_by_their_values(engine):
    engine.datasets.create("t", {"x": ["a"]}, PLAIN)
    retries = [{"x": ["b", "c"]}, pl.DataFrame({"x": ["a", "b", "c"]}).tail(2), [{"x": "b"}, {"x": "c"}]]
    assert [engine.datasets.append("t", rows, PLAIN, "june").rows for rows in retries] == [3, 3, 3]
    with pytest.raises(Conflict, match="other rows"):
        engine.datasets.append("t", {"x": ["b", "d"]}, PLAIN, "june")


def test_an_append_stands_though_the_adtree_fails_to_take_it_in(tmp_path, caplog):
    with opened(tmp_path) as engine:
        engine.datasets.create("t", {"x": [0, 1] * 50, "y": [0, 0, 1, 1] * 25}, PLAIN)
        engine.counting.configure("t", ADTreeRequest(depth=2, leaf_list=0))
        # Codes that cannot be read stand for any failure: no memory, no file descriptor, a bad sector.
        engine.datasets._watchers.insert(0, lambda _, dataset: dataset.table.columns.clear())
        assert engine.datasets.append("t", {"x": [1], "y": [1]}, PLAIN).rows == 101
        assert "starts afresh" in caplog.text
        assert engine.counting.adtree("t").version == 2


def test_many_small_appends_are_compacted_in_order(engine, csv):
    engine.datasets.create("t", pl.DataFrame({"x": [0], "y": ["0"]}), PLAIN)
    for x in range(1, 300):
        batch = csv(f"x,y\n{x},{x % 7}\n") if x % 3 else pl.DataFrame({"x": [x], "y": [str(x % 7)]})
        engine.datasets.append("t", batch, PLAIN)
        assert engine.counting.count("t", {"y": "0"})[0] == x // 7 + 1
    table = engine.datasets.get("t").table
    assert len(shard_files(engine)) == len(table.parts) < 25
    column = table.column("x")
    assert column.dictionary.values.gather(column.read_codes()).to_list() == list(range(300))


def test_compaction_keeps_the_decimal_mark_and_the_values_as_written(engine, csv):
    datasets = engine.datasets
    datasets.create("t", csv("x;zip\n1,5;01234\n"), PLAIN)
    datasets.retype("t", Retype(types={"zip": "integer"}))
    datasets.append("t", csv('x,zip\n"1,000.25",NA\nrefused,7\n'), ReadOptions(missing=["refused"]))
    while len(datasets.get("t").table.parts) > 1:
        datasets.append("t", {"x": [2.125], "zip": [7]}, PLAIN)
    datasets.append("t", csv("x;zip\n1,234;7\n"), PLAIN)
    datasets.retype("t", Retype(types={"zip": "text"}))
    assert tallies(engine, "t", "x") == {1.234: 1, 1.5: 1, 2.125: 6, 1000.25: 1, None: 1}
    assert tallies(engine, "t", "zip") == {"01234": 1, "7": 8, "NA": 1}


@pytest.mark.parametrize("change", ["replace", "delete"])
def test_shards_go_only_when_their_last_reader_does(tmp_path, change):
    with opened(tmp_path) as engine:
        engine.datasets.create("t", pl.DataFrame({"x": [1, 1, 2]}), PLAIN)
    with opened(tmp_path) as engine:
        [file], held = shard_files(engine), engine.datasets.get("t").table
        if change == "replace":
            engine.datasets.create("t", pl.DataFrame({"x": [5]}), PLAIN, replace=True)
        else:
            engine.datasets.delete("t")
            with pytest.raises(UnknownDataset):
                engine.counting.count("t", {})
        assert matching_rows(held, {"x": 1}).sum() == 2
        del held
        assert not file.exists()


def test_a_large_shard_is_deleted_too(engine):
    engine.datasets.create("t", {"x": np.arange(70_000)}, PLAIN)
    engine.datasets.delete("t")
    wait_until(lambda: not shard_files(engine), "the shard to go")


def test_damage_to_any_byte_is_named_or_harmless_and_never_counted(tmp_path):
    frame = pl.DataFrame({"x": np.arange(200) % 3, "y": ["a", "b"] * 100})
    with opened(tmp_path) as engine:
        engine.datasets.create("t", frame, PLAIN)
        [file] = shard_files(engine)
    whole, named = file.read_bytes(), 0
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole) - 1, 0, -61)]
    for damaged in [b"", whole[:-9], None, *flipped]:
        file.unlink() if damaged is None else file.write_bytes(damaged)
        with opened(tmp_path) as engine:
            try:
                assert engine.counting.count("t", {"x": 0, "y": "a"})[0] == 34
            except DamagedShard as error:
                assert file.name in error.detail
                named += 1
    assert named > len(flipped) * 0.7


def test_more_shards_than_the_usual_limit_on_open_files(tmp_path):
    script = """
import resource, sys, numpy, tallytree
resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
with tallytree.open(sys.argv[1]) as client:
    print(sum(client.upload(f"t{at}", {"x": numpy.zeros(1 << 20, bool)}).info().rows >> 20 for at in range(70)))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "70\n"


def test_a_second_writer_is_refused(tmp_path):
    with opened(tmp_path), pytest.raises(StoreUnusable, match="Another process"):
        opened(tmp_path)


def test_a_newer_format_is_refused_untouched(tmp_path):
    with opened(tmp_path) as engine:
        engine.datasets.create("t", pl.DataFrame({"x": [1]}), PLAIN)
        files = shard_files(engine)
    with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as db:
        db.executescript("DELETE FROM datasets; PRAGMA user_version = 99")
    with pytest.raises(StoreUnusable, match=r"format 99.*Upgrade"):
        opened(tmp_path)
    assert all(file.exists() for file in files)


@pytest.mark.parametrize("catalogue", [None, b"", b"not a database" * 100])
def test_a_lost_catalogue_does_not_take_the_shards_with_it(tmp_path, catalogue):
    with opened(tmp_path) as engine:
        engine.datasets.create("t", pl.DataFrame({"x": [1]}), PLAIN)
        [file] = shard_files(engine)
    path = tmp_path / "catalogue.sqlite"
    path.unlink() if catalogue is None else path.write_bytes(catalogue)
    with pytest.raises(StoreUnusable, match="backup"):
        opened(tmp_path)
    assert file.exists()


def test_an_outdated_catalogue_does_not_take_newer_shards_with_it(tmp_path, caplog):
    catalogue, copies = tmp_path / "catalogue.sqlite", []
    for change in ("create", "append"):
        with opened(tmp_path) as engine:
            getattr(engine.datasets, change)("t", {"x": [change]}, PLAIN)
        copies.append(catalogue.read_bytes())
    for copy, rows in zip(copies, ({"create": 1}, {"create": 1, "append": 1}), strict=True):
        catalogue.write_bytes(copy)
        with opened(tmp_path) as engine:
            assert tallies(engine, "t", "x") == rows
    assert caplog.text.count("may be out of date") == 1


def test_shards_on_their_way_in_or_out_are_swept_away(tmp_path):
    with opened(tmp_path) as engine:
        engine.datasets.create("t", {"x": [1]}, PLAIN)
        held = engine.datasets.get("t").table
        engine.datasets.delete("t")
        with engine.store.writing() as keep:
            keep(load({"x": [2]}).table.parts[0].shard)
    del held
    assert len(shard_files(engine)) == 2
    with opened(tmp_path) as engine:
        assert shard_files(engine) == []


def test_a_copy_that_left_out_the_catalogues_log_keeps_its_shards(engine, tmp_path):
    engine.datasets.create("t", pl.DataFrame({"x": [1]}), PLAIN)
    copy = shutil.copytree(engine.store.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("*.sqlite-*"))
    for use in (opened, lambda folder: back_up(folder, tmp_path / "backup")):
        with pytest.raises(StoreUnusable, match="blank"):
            use(copy)
    assert len(list(copy.glob("shards/*"))) == 1


def test_a_backup_of_a_live_store_restores(engine, tmp_path):
    engine.datasets.create("t", pl.DataFrame({"x": [1, 2]}), PLAIN)
    engine.datasets.append("t", pl.DataFrame({"x": [2]}), PLAIN)
    assert back_up(engine.store.folder, tmp_path / "copy") == 2
    engine.datasets.delete("t")
    with opened(tmp_path / "copy") as restored:
        assert tallies(restored, "t", "x") == {1: 1, 2: 2}
    with pytest.raises(Conflict):
        back_up(engine.store.folder, tmp_path / "copy")


def test_a_backup_refuses_to_copy_damage(engine, tmp_path):
    engine.datasets.create("t", pl.DataFrame({"x": [1, 2]}), PLAIN)
    shard_files(engine)[0].unlink()
    with pytest.raises(DamagedShard):
        back_up(engine.store.folder, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()

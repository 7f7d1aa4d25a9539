from datetime import date

import pandas as pd
import pyreadstat
import pytest

from tallytree_core.scoring.inputs import conformed
from tallytree_core.scoring.scorer import Scorer
from tallytree_core.table.compact import compacted
from tallytree_core.table.load import load
from tallytree_core.table.retype import retype
from tallytree_core.table.shard import Shard
from tallytree_core.table.table import Part, Table
from tallytree_core.table.where import matching_rows
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import AmbiguousFile, DoesNotFit, InvalidValue, UnreadableFile
from tallytree_schemas.settings import TreeSettings
from tallytree_workers.sites.reconcile import reconcile
from tallytree_workers.training import train
from tests.files.tables import cells, load_bytes, types
from tests.support.shared import shared_path


@pytest.fixture
def survey(tmp_path):
    frame = pd.DataFrame(
        {
            "vote": [2.0, 1.0, 8.0, None],
            "trust": [0.0, 4.0, 10.0, 88.0],
            "age": [30.0, 999.0, 41.0, 95.0],
            "job": [1.0, 2.0, 3.0, 3.0],
            "children": [1.0, 2.0, 3.0, 1.0],
            "land": ["PL", "DE", "", "XX"],
            "day": [date(2020, 1, 31)] * 4,
        }
    )
    pyreadstat.write_sav(
        frame,
        tmp_path / "survey.sav",
        variable_value_labels={
            "vote": {1: "Yes", 2: "No", 8: "Don't know"},
            "trust": {0: "None", 10: "Full", 88: "Don't know"},
            "age": {95: "95 or more", 999: "Not available"},
            "job": {1: "Other", 2: "Other", 3: "Clerk"},
            "children": {1: "0", 2: "1", 3: "2+"},
            "land": {"PL": "Poland", "DE": "Germany"},
        },
        column_labels={"vote": "Voted last time"},
        variable_measure={"vote": "nominal", "trust": "ordinal", "age": "scale", "job": "nominal"},
        missing_ranges={"vote": [8], "trust": [{"lo": 77, "hi": 99}], "age": [999], "land": ["XX"]},
    )
    return tmp_path / "survey.sav"


def count(table, **where):
    return matching_rows(table, where).sum()


def test_labels_levels_and_missing_codes_are_kept(survey):
    table = load(survey).table
    assert cells(table) == {
        "vote": ["No", "Yes", None, None],
        "trust": ["None", "4", "Full", None],
        "age": [30, None, 41, 95],
        "job": ["Other (1)", "Other (2)", "Clerk", "Clerk"],
        "children": ["0", "1", "2+", "0"],
        "land": ["Poland", "Germany", None, None],
        "day": ["2020-01-31"] * 4,
    }
    assert [spec.scale for spec in table.specs[:3]] == ["nominal", "ordinal", "continuous"]
    assert (table.specs[0].description, table.specs[0].order) == ("Voted last time", ["Yes", "No"])
    assert table.specs[1].order == ["None", *"123456789", "Full"]


def test_filters_take_labels_and_codes(survey):
    table = load(survey).table
    assert [count(table, vote=value) for value in ("Yes", 1, "1", 1.0, None, "Don't know")] == [1, 1, 1, 1, 2, 0]
    assert [count(table, trust={"ge": 3}), count(table, age="95 or more"), count(table, land="PL")] == [2, 1, 1]
    assert [count(table, children=1), count(table, children="1")] == [2, 1]
    with pytest.raises(InvalidValue, match="codes 1, 2"):
        count(table, job="Other")


def test_user_missing_codes_can_be_kept_and_codes_brought_back(survey):
    table = load(survey, ReadOptions(user_missing=False)).table
    assert cells(table)["vote"] == ["No", "Yes", "Don't know", None]
    assert cells(retype(load(survey).table, {"trust": "integer"}))["trust"] == [0, 4, 10, None]


def test_a_label_can_be_named_as_missing(survey):
    options = ReadOptions(missing=["Clerk", "95 or more", "0"])
    for like in None, load(survey).table.specs:
        found = cells(load(survey, options, like=like))
        assert (found["job"][2:], found["age"], found["children"][0]) == ([None, None], [30, None, 41, None], "0")


def test_a_csv_of_codes_or_of_labels_reads_alike(survey, tmp_path):
    specs = load(survey).table.specs[:5]
    header = "vote,trust,age,job,children\n"
    codes = load_bytes(tmp_path, header + "1.00,10,999,1,1\n8,78,95,3,3\n", like=specs)
    labels = "Yes,Full,Not available,Other (1),0\nDon't know,Don't know,95 or more,Clerk,2+\n"
    assert cells(codes) == cells(load_bytes(tmp_path, header + labels, like=specs))
    assert [column[1] for column in cells(codes).values()] == [None, None, 95, "Clerk", "2+"]
    with pytest.raises(AmbiguousFile, match="labelled_as"):
        load_bytes(tmp_path, header + "1,1,1,1,1\n", like=specs)
    assert cells(load_bytes(tmp_path, header + "1,1,1,1,1\n", like=specs, labelled_as="codes"))["children"] == ["0"]


def test_a_label_of_two_codes_is_not_appended_as_a_third_category(survey):
    table = load(survey).table
    rows = pd.read_spss(survey)[["job"]].astype(str)
    like = [table.column("job").spec]
    with pytest.raises(AmbiguousFile, match="'Other' could stand for more than one code"):
        load(rows, like=like, earlier=table)
    assert cells(load(rows, like=like).table)["job"] == ["Other", "Other", "Clerk", "Clerk"]
    assert cells(load({"job": ["Other (2)", "Clerk"]}, like=like, earlier=table).table)["job"] == ["Other (2)", "Clerk"]


def test_a_label_that_is_also_a_bare_code_is_not_scored_as_that_code(tmp_path):
    labels, path = {"x": {1: "0", 2: "many"}}, tmp_path / "x.sav"
    pyreadstat.write_sav(
        pd.DataFrame({"x": [0, 1, 2]}), path, variable_value_labels=labels, variable_measure={"x": "nominal"}
    )
    like = load(path).table.specs
    with pytest.raises(AmbiguousFile, match="more than one code"):
        load({"x": ["0", "0", "many"]}, like=like)
    for rows in ([0, 1, 2], ["0", "1", "2"], ["0", "0 (1)", "many"]):
        assert cells(load({"x": rows}, like=like).table)["x"] == ["0", "0 (1)", "many"]


def test_a_sav_file_appends_to_itself(survey):
    table = load(survey).table
    again = load(survey, like=table.specs, earlier=table).table
    assert (again.specs, cells(again)) == (table.specs, cells(table))


def wave(path, codes, labels, missing=(), measure="ordinal"):
    declared = {"variable_value_labels": {"x": labels}, "variable_measure": {"x": measure}}
    frame = pd.DataFrame({"x": codes}, dtype=float)
    pyreadstat.write_sav(frame, path, missing_ranges={"x": list(missing)} if missing else None, **declared)
    return path


TRUST = {0: "none", 2: "little", 5: "some", 30: "full"}


def test_later_waves_add_labels_places_and_missing_codes(tmp_path):
    table = load(wave(tmp_path / "first", [0, 4, 9], TRUST)).table
    later = wave(tmp_path / "later", [3, 4, 9, 40], TRUST | {4: "fair", 9: "refused", 40: "blind"}, missing=[9])
    (codes := tmp_path / "codes").write_text("x\n10\n4\nstray\n")
    for source in later, codes:
        added = load(source, like=table.specs, earlier=table)
        table = table.with_parts(table.parts + added.table.parts, added.table.specs)
        assert not [note for note in added.notes if note.startswith("Check")]
    assert cells(table)["x"] == ["none", "fair", "9", "3", "fair", None, "blind", "10", "fair", "stray"]
    assert table.specs[0].order == ["none", "little", "3", "fair", "some", "9", "10", "full", "blind"]


@pytest.mark.parametrize("labels", [{2: "none"}, {1: "little"}, {1: "4"}])
def test_a_recoded_wave_is_not_appended(tmp_path, labels):
    table = load(wave(tmp_path / "first", [0, 4], TRUST)).table
    with pytest.raises(DoesNotFit, match="relabel"):
        load(wave(tmp_path / "later", list(labels), labels), like=table.specs, earlier=table)


@pytest.mark.parametrize(("labels", "missing"), [(TRUST | {9: "other"}, []), (TRUST, [99])])
def test_a_valid_code_that_the_dataset_calls_missing_is_not_appended(tmp_path, labels, missing):
    table = load(wave(tmp_path / "first", [0, 9], TRUST, missing=[9])).table
    with pytest.raises(DoesNotFit, match="code 9 means missing"):
        load(wave(tmp_path / "later", [0, 9], labels, missing), like=table.specs, earlier=table)


@pytest.mark.parametrize("labels", [TRUST | {4: "fair"}, {9: "refused"}])
def test_a_tree_knows_its_codes_under_more_labels_or_fewer(tmp_path, labels):
    codes = [0, 2, 4] * 100
    first = load(wave(tmp_path / "first", codes, TRUST)).table
    rows = load({"y": [f"k{code}" for code in codes]}).table
    shard = Shard(first.rows, {**first.parts[0].shard.columns, **rows.parts[0].shard.columns})
    scorer = Scorer(train(Table(first.specs + rows.specs, [Part(shard)]), TreeSettings(target="y")))
    later = wave(tmp_path / "later", [0, 2, 4], labels)
    for source in later, load(later).table:
        assert scorer.score(source).to_wire()["predicted"] == ["k0", "k2", "k4"]


def test_a_recoded_wave_is_scored_by_its_own_labels(tmp_path):
    specs = load(wave(tmp_path / "first", [0, 2], TRUST)).table.specs
    later = wave(tmp_path / "later", [0, 2, 5], {0: "full", 2: "none", 5: "refused"}, missing=[5])
    loaded = load(later, like=specs, keep_extra=True)
    assert cells(loaded) == {"x": ["full", "none", None]}
    assert next(loaded.as_written())["x"].to_list() == [0, 2, 5]


CHILDREN = {1: "0", 2: "1", 3: "2+"}


@pytest.mark.parametrize("appends", [2, 8])
@pytest.mark.parametrize("measure", ["ordinal", "scale"])
def test_labels_that_are_numbers_stay_labels_through_compaction_and_retyping(tmp_path, measure, appends):
    table = load(wave(tmp_path / "first", [1, 2, 3], CHILDREN, measure=measure)).table
    for number in range(appends):
        rows = "x\n0\n1\n2+\n" if measure == "ordinal" and number % 2 else "x\n1\n2\n3\n"
        parts = table.parts + load_bytes(tmp_path, rows, like=table.specs, earlier=table).table.parts
        table = table.with_parts(compacted(parts, table.specs, lambda shard: shard))
    for kind in "text", "integer", "text":
        table = retype(table, {"x": kind})
        assert cells(table)["x"] == list(CHILDREN.values() if kind == "text" else CHILDREN) * (appends + 1)


def test_a_decimal_comma_leaves_the_typed_numbers_of_a_labelled_column_alone(tmp_path):
    specs = load(wave(tmp_path / "first", [0.5], TRUST, measure="scale")).table.specs
    assert cells(load({"x": [7.5, 1.234]}, ReadOptions(decimal=","), like=specs)) == {"x": [7.5, 1.234]}


def test_a_column_that_is_retyped_as_text_is_ordered_by_code(tmp_path):
    table = load(wave(tmp_path / "first", [4, 30, 0], {30: "full", 9: "refused", 0: "none"}, [9], "scale")).table
    assert retype(table, {"x": "text"}).specs[0].order == ["none", "4", "full"]


def test_a_code_of_letters_may_be_the_label_of_another(tmp_path):
    labels = {"x": {"A": "B", "B": "C"}}
    pyreadstat.write_sav(pd.DataFrame({"x": ["A", "B"]}), tmp_path / "grades", variable_value_labels=labels)
    assert cells(load(tmp_path / "grades")) == {"x": ["B", "C"]}


@pytest.mark.parametrize(
    ("rows", "read"), [("1\n2\n3", ["0", "1", "2+"]), ("0\n1", ["0", "1"]), ("1.0\n3", ["0", "2+"])]
)
def test_a_stored_csv_of_codes_or_of_labels_is_scored_as_its_file_is(tmp_path, rows, read):
    specs = load(wave(tmp_path / "first", [1], CHILDREN)).table.specs
    assert cells(load_bytes(tmp_path, f"sep=;\nx\n{rows}\n", like=specs)) == {"x": read}
    assert cells(conformed(load_bytes(tmp_path, f"x\n{rows}\n").table, specs)) == {"x": read}


def test_sites_give_every_code_one_place(tmp_path):
    def joined(*sources):
        (spec,), _ = reconcile({str(number): load(source).table for number, source in enumerate(sources)})
        return spec.type, spec.order

    first = wave(tmp_path / "first", [0, 4], TRUST)
    fair = wave(tmp_path / "fair", [0, 4], TRUST | {4: "fair"})
    assert joined(first, fair, {"x": [7]}) == ("text", ["none", "little", "fair", "some", "7", "full"])
    refusals, ages = wave(tmp_path / "a", [9], TRUST, [9]), wave(tmp_path / "b", [7], TRUST, [9], "scale")
    assert joined(refusals, ages) == ("integer", None)
    with pytest.raises(DoesNotFit, match="one label for two codes"):
        joined(wave(tmp_path / "c", [4], {0: "none"}), wave(tmp_path / "d", [0, 4], {4: "none"}))
    (csv := tmp_path / "csv").write_text("x\n1\n2\n3\n")
    with pytest.raises(DoesNotFit, match="codes that are also labels"):
        joined(wave(tmp_path / "e", [1], CHILDREN), csv)


def test_a_sav_file_fits_columns_that_came_from_a_csv(survey, tmp_path):
    specs = load_bytes(tmp_path, "vote,trust,age\nYes,1,20\n").table.specs
    added = cells(load(survey, like=specs, keep_extra=True))
    assert [added[spec.name] for spec in specs] == [["No", "Yes", None, None], [0, 4, 10, None], [30, None, 41, 95]]


def test_a_file_that_crashes_the_library_is_refused(survey):
    content = survey.read_bytes()
    survey.write_bytes(content[:181] + b"\xd6" + content[182:])  # In the first variable's width.
    with pytest.raises(UnreadableFile):
        load(survey)


def test_real_files_need_no_options():
    ess = load(shared_path("data/ESS8PL.sav"))
    frame, _ = pyreadstat.read_sav(shared_path("data/ESS8PL.sav"))
    assert [column.info().missing for column in ess.table.columns.values()] == (
        frame.isna() | (frame == "")
    ).sum().tolist()
    assert count(ess.table, vote="Yes", lrscale={"ge": 8}) == ((frame.vote == 1) & (frame.lrscale >= 8)).sum()
    assert (types(ess)["agea"], types(ess)["pspwght"]) == ("integer", "number")
    bank = shared_path("data/bank-additional-full.csv")
    assert cells(load(bank)) == pd.read_csv(bank, sep=";").to_dict("list")


def test_a_bare_code_does_not_merge_with_a_label_that_is_its_number(tmp_path):
    table = load(wave(tmp_path / "first", [1, 2, 3], CHILDREN)).table
    numbers, rows = retype(table, {"x": "integer"}), {"x": [0, 1]}
    for attempt in (
        lambda: load(rows, like=table.specs, earlier=table),
        lambda: load({"x": [0]}, like=table.specs),
        lambda: load_bytes(tmp_path, "x\n0\n3\n", like=table.specs, labelled_as="codes"),
        lambda: retype(load(rows, like=numbers.specs).table, {"x": "text"}),
        lambda: conformed(load(pd.DataFrame(rows)).table, table.specs),
        lambda: reconcile({"a": table, "b": load(rows).table}),
    ):
        with pytest.raises(DoesNotFit, match="code 0 has no label"):
            attempt()
    with pytest.raises(InvalidValue, match="only a label"):
        count(table, x=0)
    with pytest.raises(AmbiguousFile, match="labelled_as"):
        load_bytes(tmp_path, "x\n0\n3\n", like=table.specs)
    assert cells(load(rows, ReadOptions(missing=["0"]), like=table.specs)) == {"x": [None, "0"]}


def test_numbers_that_can_only_be_labels_are_labels(tmp_path):
    table = load(wave(tmp_path / "first", [1, 2], {1: "2019", 2: "2020"})).table
    assert (cells(load({"x": [2020]}, like=table.specs)), count(table, x=2020)) == ({"x": ["2020"]}, 1)


def test_a_rating_has_no_place_for_a_code_that_is_a_label(tmp_path):
    table = load(wave(tmp_path / "first", [1, 5], {1: "0", 5: "4"})).table
    assert (table.specs[0].order, count(table, x={"ge": 2})) == (["0", "2", "3", "4"], 1)


def test_fractions_as_codes_or_labels_under_a_decimal_comma(tmp_path):
    specs = load(wave(tmp_path / "first", [1.125], {1.125: "low"})).table.specs
    table = load_bytes(tmp_path, "sep=;\nx\nlow\n1,5\n", like=specs).table
    assert cells(table) == {"x": ["low", "1.5"]}
    numbers = retype(table, {"x": "number"})
    again = load_bytes(tmp_path, "sep=;\nx\nlow\n1,5\n", like=numbers.specs)
    assert cells(numbers) == cells(again) == {"x": [1.125, 1.5]}


def test_a_bare_code_can_be_named_though_the_file_has_it_as_a_label_too(tmp_path):
    table = load(wave(tmp_path / "first", [0, 0, 1, 2], CHILDREN)).table
    assert cells(table) == {"x": ["0", "0", "0 (1)", "1"]}
    assert [count(table, x=value) for value in (0, "0", 1, "0 (1)")] == [2, 2, 1, 1]

"""Files, columns and the lists."""

import polars as pl
from playwright.sync_api import expect

from tests.web import steps
from tests.web.steps import button


def test_a_dropped_file_is_named_after_itself(page, http, name):
    page.goto("/")
    transfer = page.evaluate_handle(
        """name => {
            const transfer = new DataTransfer();
            transfer.items.add(new File(["a;b\\nx;1\\ny;2\\n"], `${name} café (1).csv`));
            return transfer;
        }""",
        name,
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": transfer})
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{name}-cafe-1")
    expect(page.locator(".notes li")).to_have_count(len(http.get(f"/v1/datasets/{name}-cafe-1").json()["notes"]))


def test_an_ambiguous_file_is_settled_on_the_spot(page, refusals, name):
    refusals.add(422)
    page.goto("/")
    steps.choose_file(page, f"{name}.csv", "day,n\n03/04/2020,1\n05/06/2020,2\n")
    expect(page.get_by_role("alert")).to_contain_text("date_order")
    page.locator(".remedy").get_by_label("Dates").select_option("dmy")
    button(page, "Read it again").click()
    page.get_by_role("link", name="Explore the data").click()
    steps.expect_bar(page, "day", "2020-04-03", 1)


def test_an_unreadable_file_says_why(page, refusals, name):
    refusals.add(422)
    page.goto("/")
    steps.choose_file(page, f"{name}.csv", "a,b\n1,2\n3,4\n5,6,7\n8,9\n")
    expect(page.get_by_role("alert")).to_contain_text("4")


def test_a_taken_name_is_replaced_only_when_asked(page, http, dataset):
    for typed in (f"{dataset}-2", dataset):
        assert http.get(f"/v1/datasets/{dataset}").json()["rows"] == 4000
        page.goto("/")
        steps.choose_file(page, f"{dataset}.csv", "a,b\nx,1\n")
        page.get_by_label("Name for the new one").fill(typed)
        button(page, "Upload").click()
        expect(page.get_by_text("1 row · 2 columns")).to_be_visible()
        assert http.get(f"/v1/datasets/{typed}").json()["rows"] == 1


def test_a_type_is_corrected_or_refused(page, http, refusals, upload):
    refusals.add(422)
    dataset = upload(pl.DataFrame({"__proto__": [1, 2], "word": ["a", "b"]}))
    page.goto(f"/#/columns?dataset={dataset}")
    page.get_by_label("Type of __proto__").select_option("text")
    expect(page.get_by_text("__proto__ is now read as text.")).to_be_visible()
    page.get_by_label("Type of word").select_option("integer")
    expect(page.locator(".toast").last).to_contain_text("word")
    expect(page.get_by_label("Type of word")).to_have_value("text")
    assert [column["type"] for column in http.get(f"/v1/datasets/{dataset}").json()["columns"]] == ["text", "text"]


def test_a_new_type_that_reads_two_ways_is_asked_about(page, http, refusals, upload):
    refusals.add(422)
    dataset = upload(pl.DataFrame({"day": ["03/04/2020"]}))
    page.goto(f"/#/columns?dataset={dataset}")
    page.get_by_label("Type of day").select_option("date")
    page.get_by_role("dialog").get_by_label("Dates").select_option("dmy")
    button(page, "Read it so").click()
    expect(page.get_by_text("day is now read as date.")).to_be_visible()
    assert http.post(f"/v1/datasets/{dataset}/count", json={"where": {"day": "2020-04-03"}}).json()["count"] == 1


def test_a_long_list_of_columns_is_scrolled_sorted_and_searched(page, upload):
    page.goto(f"/#/columns?dataset={upload(pl.DataFrame({f'c{n}': [n] for n in range(150)}))}")
    names = page.locator("tbody .name")
    for last in ("c59", "c119"):
        page.get_by_label(f"Type of {last}", exact=True).focus()
    expect(names).to_have_count(150)
    button(page, "Name").dblclick()
    expect(names.first).to_have_text("c149")
    page.get_by_label("Find a column").fill("C77")
    expect(names).to_have_text(["c77"])


def test_a_tree_outlives_its_dataset_and_is_deleted_in_turn(page, http, dataset, grow):
    tree = grow()
    page.goto("/")
    button(page, f"Delete {dataset}").click()
    button(page, "Delete").click()
    expect(button(page, f"Delete {dataset}")).to_have_count(0)
    page.get_by_role("row", name=dataset).get_by_role("link").click()
    expect(page.get_by_role("treeitem")).to_have_count(len(tree["nodes"]))
    page.get_by_role("link", name="Trees").click()
    button(page, "Delete the tree of bought").click()
    button(page, "Delete").click()
    expect(page.get_by_text("No trees yet")).to_be_visible()
    assert http.get(f"/v1/trees/{tree['id']}").status_code == 404


def test_a_wrong_address_is_explained(page, refusals, dataset):
    refusals.update({404, 422})
    for address, words in [
        ("explore?dataset=nowhere", "There is no dataset 'nowhere'"),
        (f"explore?dataset={dataset}&where={{", "This address is damaged"),
        (f'explore?dataset={dataset}&where={{"plam":1}}', "Did you mean 'plan'?"),
        ("tree?id=nothing", "There is no tree"),
    ]:
        page.goto(f"/#/{address}")
        expect(page.get_by_text(words).first).to_be_visible()

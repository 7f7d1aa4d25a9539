"""Filters as the command line spells them."""

import pytest

import tallytree
from tallytree.cli.options import Reading
from tallytree.cli.words import read_filter

TABLE = {
    "name": ["Smith, John", "Smith", "John", "=1+1", None],
    "income": ["<=50K", ">50K", ">50K", "a=b", "[x]"],
    "age": [5, 17, 18, 40, None],
    "size, région": ["A&B", "it's", "it's", "<5", "<5"],
    "a": [1, 1, 1, 1, 1],
    "a>=b": [1, 2, 2, 2, 2],
    "{x}": [1, 1, 2, 2, 2],
}


@pytest.fixture(scope="module")
def people():
    with tallytree.open() as client:
        yield client.upload("people", TABLE)


@pytest.mark.parametrize(
    ("words", "count"),
    [
        ([], 5),
        (["age=5,18"], 2),
        (["age==5"], 1),
        (["age = 5, 18"], 2),
        (["age!=5,18"], 3),
        (["age!=5", "age!=17,18"], 2),
        (["age<18"], 2),
        (["age>=17", "age<=18"], 2),
        (["age="], 1),
        (["age!="], 4),
        (["age=5,"], 2),
        (["name=Smith, John"], 1),
        (["name=John,Smith"], 2),
        (["name=Smith\\, John,John"], 2),
        (["name==1+1"], 1),
        (["name==John"], 1),
        (["income=<=50K"], 1),
        (["income=>50K"], 2),
        (["income!=a=b"], 4),
        (["size, région=<5"], 2),
        (["a>=b=2"], 4),
        (["{x}=2"], 3),
        (['{"age": {"lt": 18, "missing": true}}', "income=>50K,[x]"], 2),
        (['{"age": {"lt": 18, "missing": true}}', "age>5"], 1),
        (['{"age": {"lt": 18, "missing": true}}', '{"age": {"gt": 5, "missing": true}}'], 2),
    ],
)
def test_filters(people, words, count):
    assert people.count(read_filter(words, people)) == count


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["age"], "not a filter"),
        (["agee=5"], "Did you mean 'age'"),
        (["age=old"], "'old'"),
        (["age<"], "age"),
        (["age=5", "age=17"], "age=a,b"),
        (["age<5", "age<17"], "cannot be joined"),
        (["{age: 5}"], "not valid JSON"),
    ],
)
def test_mistakes(people, words, message):
    with pytest.raises(tallytree.InvalidRequest, match=message):
        people.count(read_filter(words, people))


def test_spaces_after_the_commas_of_an_option_are_no_part_of_its_values():
    nothing = dict.fromkeys(Reading.__dataclass_fields__.keys() - {"heading"})
    assert Reading(**nothing | {"missing": ["NA, ?, a\\, b", " x"]}).options() == {"missing": ["NA", "?", "a, b", " x"]}


def test_a_number_with_a_comma_is_not_taken_for_a_list():
    with tallytree.open() as client:
        sales = client.upload("sales", {"price": [0, 1, 7.25, 500, 1500, -2500], "status": [200, 404, 500] * 2})
        for word in "price=1,500", "price!=9,000", "price=-2,500", "price=7,25", "price=1,499.5", "status=1,000":
            with pytest.raises(tallytree.InvalidRequest, match="one number or a list"):
                read_filter([word], sales)
        lists = "price=1, 500", "price=0,1", "price=500,1500", "status=200,404"
        assert [sales.count(read_filter([word], sales)) for word in lists] == [2, 2, 2, 4]

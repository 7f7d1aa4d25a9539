import subprocess
import sys

import polars as pl

import tallytree
from examples.tagger import tag
from tests.support.shared import ROOT, shared_path


def test_the_tagger_tells_a_noun_from_a_verb_by_its_neighbour(service, name):
    sentences = ["the/D walk/N ends/V", "we/P walk/V home/N", "the/D dog/N barks/V", "we/P see/V the/D king/N"]
    rows = []
    for sentence in sentences:
        before = "<s>"
        for word, pos in (token.split("/") for token in sentence.split()):
            rows.append({"word": word, "last3": word[-3:], "pos": pos, "prev_pos": before})
            before = pos
    with tallytree.connect(service.url) as client:
        corpus = client.upload(name, pl.DataFrame(rows))
        assert tag(corpus, ["we", "walk", "the", "walk"]) == ["P", "V", "D", "N"]
        assert tag(corpus, ["The", "ring", "sends"]) == ["D", "N", "V"]


def test_the_tagger_runs_on_the_brown_corpus():
    command = [
        sys.executable,
        ROOT / "examples/tagger.py",
        shared_path("data/brown.parquet"),
        "They can run the race .",
    ]
    assert subprocess.check_output(command, text=True) == "They/PPSS can/MD run/VB the/AT race/NN ./.\n"

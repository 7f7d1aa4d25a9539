"""A small part-of-speech tagger with no training step: every probability is a ratio of two counts.

    python examples/tagger.py CORPUS "Time flies like an arrow ." [--url URL]

CORPUS has a row for each token, with the columns word, last3, pos and prev_pos ("<s>" at the start of a sentence).
With --url it is the name of a dataset on that service.
"""

import argparse
import math

import tallytree

START = "<s>"
SMOOTHING = 0.01


def candidates(corpus, word):
    """The tags that a word may have, each with its count. An unknown word is judged by its ending."""
    for evidence in ({"word": word}, {"word": word.lower()}, {"last3": word[-3:]}, {}):
        table = corpus.crosstab(["pos"], where=evidence, top=8)
        if table.total:
            return dict(zip(table.columns["pos"], table.counts, strict=True))
    raise ValueError("the corpus is empty")


def tag(corpus, words):
    """The likeliest tags under a bigram hidden Markov model, by the Viterbi algorithm."""
    paths = {START: (0.0, [])}
    for word in words:
        emitted = candidates(corpus, word)
        pairs = [(before, pos) for before in paths for pos in emitted]
        queries = [
            query
            for before, pos in pairs
            for query in ({"prev_pos": before, "pos": pos}, {"prev_pos": before}, {"pos": pos})
        ]
        counts = corpus.counts(queries)
        extended = {}
        for (before, pos), both, n_before, n_pos in zip(pairs, counts[::3], counts[1::3], counts[2::3], strict=True):
            transition, emission = (both + SMOOTHING) / (n_before + 1), emitted[pos] / n_pos
            score, tags = paths[before]
            path = (score + math.log(transition * emission), [*tags, pos])
            extended[pos] = max(extended.get(pos, path), path)
        paths = extended
    return max(paths.values())[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("sentence")
    parser.add_argument("--url")
    arguments = parser.parse_args()
    with tallytree.connect(arguments.url) if arguments.url else tallytree.open() as client:
        corpus = client.dataset(arguments.corpus) if arguments.url else client.upload("corpus", arguments.corpus)
        words = arguments.sentence.split()
        print(*(f"{word}/{pos}" for word, pos in zip(words, tag(corpus, words), strict=True)))


if __name__ == "__main__":
    main()

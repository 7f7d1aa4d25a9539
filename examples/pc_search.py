"""causal-learn's PC search, with its tests of independence answered by tallytree.

    pip install causal-learn
    python examples/pc_search.py FILE COLUMN COLUMN ... [--url URL]

With --url, FILE is the name of a dataset on that service, and no row leaves it.
"""

import argparse
from functools import cache

import numpy as np
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT_Base, register_ci_test

import tallytree


class TallytreeTest(CIT_Base):
    def __init__(self, data, dataset, columns):
        super().__init__(data)
        self.method = "tallytree"
        self._columns = columns
        self._p = cache(lambda pair, given: dataset.independence(*pair, given=sorted(given)).p)

    def __call__(self, x, y, condition_set=None):
        name = self._columns.__getitem__
        return self._p(frozenset(map(name, (x, y))), frozenset(map(name, condition_set or ())))


def search(dataset, columns, alpha=0.05):
    register_ci_test("tallytree", TallytreeTest)
    # PC itself wants only the shape of the data.
    shape = np.zeros((len(columns), len(columns)))
    return pc(shape, alpha, "tallytree", show_progress=False, node_names=columns, dataset=dataset, columns=columns)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("columns", nargs="+")
    parser.add_argument("--url")
    arguments = parser.parse_args()
    with tallytree.connect(arguments.url) if arguments.url else tallytree.open() as client:
        dataset = client.dataset(arguments.file) if arguments.url else client.upload("table", arguments.file)
        print(*search(dataset, arguments.columns).G.get_graph_edges(), sep="\n")


if __name__ == "__main__":
    main()

"""Kernels that are kept on disk are those of today's source, and of the right argument types."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tallytree_core

CORE = Path(tallytree_core.__file__).parent
COMPILERS = {"kernel", "subkernel", "inlined", "step"}

INNER = """
from typing import NamedTuple
from tallytree_core.kernel import subkernel

class {name}(NamedTuple):
    value: float
make = {name}

@subkernel
def scaled(value):
    return value * {factor}
"""
OUTER = """
from inner import make, scaled
from tallytree_core.kernel import kernel

@kernel
def outer(given):
    return scaled(given.value)

print(outer(make(1)), outer(make(1.5)), sum(outer.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    """Gives a kernel's answers for two types, and how many of the two it loaded from disk."""

    def run(factor=2, name="Given"):
        (tmp_path / "inner.py").write_text(INNER.format(factor=factor, name=name))
        env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        return subprocess.check_output([sys.executable, "-B", tmp_path / "outer.py"], env=env, text=True).strip()

    (tmp_path / "outer.py").write_text(OUTER)
    assert run() == "2 3.0 0"
    return run


def test_a_change_in_another_file_compiles_a_kernel_anew(run):
    assert run(factor=4) == "4 6.0 0"
    assert run(factor=4) == "4 6.0 2"
    assert run(factor=4, name="Renamed") == "4 6.0 0"


def test_code_under_the_wrong_name_is_not_run(run, tmp_path):
    """So two processes leave it that save at the same moment."""
    first, second = sorted(tmp_path.rglob("*.nbc"))
    second.write_bytes(first.read_bytes())
    assert run() == "2 3.0 1"


def names_from_other_packages(module, package):
    for line in module.body:
        if isinstance(line, ast.ImportFrom) and line.module.startswith("tallytree"):
            source = line.module.removeprefix("tallytree_core.").split(".")[0]
            if source != package and not (CORE / f"{source}.py").exists():
                yield from (name.asname or name.name for name in line.names)


def test_compiled_code_uses_nothing_that_its_cache_does_not_follow():
    strays, compiled = [], 0
    for path in CORE.rglob("*.py"):
        module = ast.parse(path.read_text())
        foreign = set(names_from_other_packages(module, path.relative_to(CORE).parts[0]))
        for function in module.body:
            if COMPILERS & set(map(ast.unparse, getattr(function, "decorator_list", []))):
                compiled += 1
                used = {node.id for line in function.body for node in ast.walk(line) if isinstance(node, ast.Name)}
                strays += [f"{path.name}: {function.name} uses {name}" for name in used & foreign]
    assert compiled and not strays

"""The manual's examples run, its links lead somewhere, and it names every setting and error."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import tallytree
from tallytree_schemas import errors
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.settings import TreeSettings
from tallytree_service.settings import ServiceSettings
from tallytree_workers.settings import WorkerSettings
from tests.support.processes import clean_environment
from tests.support.shared import ROOT

PAGES = {str(page.relative_to(ROOT)): page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
NEVER_ENDS = re.compile(r"tallytree (serve|worker|demo)\b")


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(examples(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if re.match(r"(.* \| )?(tallytree|curl) ", line) and not NEVER_ENDS.search(line)]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python") or commands(page)])
def test_the_examples_run(page, service, http, tmp_path):
    http.delete("/v1/datasets/customers")
    tallytree.demo_table(rows=20_000).write_csv(tmp_path / "customers.csv")
    environment = clean_environment()
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    programs = [([sys.executable, "-c"], examples(page, "python")), (["bash", "-eo", "pipefail", "-c"], commands(page))]
    for interpreter, blocks in programs:
        program = "\n".join(blocks).replace("http://127.0.0.1:8000", service.url)
        run = subprocess.run([*interpreter, program], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES)
def test_links_and_named_tests_exist(page):
    text = PAGES[page].read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (PAGES[page].parent / target).exists(), target
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("docs/settings.md", [f"TALLYTREE_{name.upper()}" for name in ServiceSettings.model_fields]),
        (
            "docs/cluster.md",
            [f"--{name.replace('_', '-')}" for name in WorkerSettings.model_fields.keys() - {"api_key"}],
        ),
        ("docs/trees.md", TreeSettings.model_fields),
        ("docs/input-files.md", ReadOptions.model_fields),
        ("docs/http.md", [each.code for each in vars(errors).values() if hasattr(each, "problem")]),
    ],
)
def test_nothing_is_undocumented(page, names):
    text = PAGES[page].read_text()
    assert [name for name in names if f"`{name}`" not in text] == []

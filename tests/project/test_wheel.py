import subprocess
import sys
import zipfile

from tests.support.shared import ROOT

PACKAGES = {"tallytree", "tallytree_core", "tallytree_schemas", "tallytree_service", "tallytree_workers"}


def test_the_wheel_holds_our_packages_whole_and_nothing_else(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    folders = [folder for package in PACKAGES for folder in ROOT.glob(f"*/{package}") if folder.is_dir()]
    files = [path.relative_to(folder.parent) for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert packed == {str(path) for path in files if "__pycache__" not in path.parts}
    assert {f"{package}/py.typed" for package in PACKAGES} <= packed

"""Machines that differ from this one, simulated in a process of their own."""

import subprocess
import sys

import polars as pl

from tests.support.loans import loans
from tests.support.workbooks import workbook


def run(code, folder):
    result = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_offline_scoring_needs_no_module_that_windows_lacks(policy, tmp_path):
    policy.download().save(tmp_path / "p.policy")
    loans().head(50).write_csv(tmp_path / "in.csv")
    code = """
import sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp", "uvloop"]))
import breakeven.tables.sheet
from breakeven_service.cli import main
main(["score", "p.policy", "in.csv", "--offline", "-o", "out.csv"])
"""
    run(code, tmp_path)
    assert pl.read_csv(tmp_path / "out.csv")["action"].count() == 50
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv", "p.policy"]


def test_a_processor_that_polars_would_crash_on_is_named_with_the_remedy(tmp_path):
    (tmp_path / "book.xlsx").write_bytes(workbook([["a", "b"], [1, 2]]))
    code = """
import importlib.util, pathlib, sys
# polars' own check, told that the processor has none of the instructions that it asks for.
path = pathlib.Path(importlib.util.find_spec("polars").origin).with_name("_cpu_check.py")
spec = importlib.util.spec_from_file_location("polars._cpu_check", path)
check = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(check)
check._read_cpu_flags = lambda: {"avx2": False}
real_check = check.check_cpu_flags
check.check_cpu_flags = lambda _: real_check("+avx2")

from breakeven.errors import Failure
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
for content in (b"a,b\\n1,2\\n", b"PAR1", pathlib.Path("book.xlsx").read_bytes()):
    try:
        read_file(content, ReadOptions())
    except Failure as error:
        print(error.code, "polars[rtcompat]" in error.remedy)
"""
    assert run(code, tmp_path).splitlines() == ["unsupported_processor True"] * 3

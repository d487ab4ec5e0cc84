"""The benchmark samples."""

import shutil

import pytest

from tests.support.project import ROOT

SAMPLES = ROOT / "benchmarks" / "samples"
needs_soffice = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice Calc")
BENCHMARKS = ["searchqa", "docvqa", "livemathematicianbench", "officeqa", "spreadsheetbench", "alfworld"]

"""The benchmark samples."""

from tests.support.project import ROOT

SAMPLES = ROOT / "benchmarks" / "samples"
BENCHMARKS = ["searchqa", "docvqa", "livemathematicianbench", "officeqa", "spreadsheetbench", "alfworld"]

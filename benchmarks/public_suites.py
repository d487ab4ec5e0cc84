"""How much of other tools' public suites is read and can be run, with execution allowed and an agent as the target.

    python -m benchmarks.public_suites CHECKOUT...

Each argument is a checkout, or a folder in one. No model is called. The table of docs/results.md is from these:

waza                 microsoft/waza 091a1f9, akunzai/agent-skills ee9a797, iwasa-kosui/kamae-ts 3851082,
                     microsoft/vscode-team-kit bf01a1f, mizchi/skills 7a0d728, Spencerx/git-ape dde02ee
Vally                microsoft/GitHub-Copilot-for-Azure 72d2d14, dotnet/skills 1b8f2aa
Harbor               the tasks with skills in KaiserWhoLearns/skillsbench 037a854
claude plugin eval   febradc-github/yolo-dag 68561d6, Korea-DongheeHan/agent-pipeline-builder c82ad9b; and copies of
                     evals/ alone, from mixed commits and with stand-ins for their skills, of 0xSagaCity/socratic,
                     a-lottes/Agent-Template, BryanMoslo/el-combo, g-mainardi/notion-cli-skill, kickinrad/personas,
                     joeyvansommeren/journey-mapper, syncwin/humanize-ai and themexpert/product-context-generator
"""

from __future__ import annotations

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.plugin import builtin
from pytest_skillopt.suites.discovery import find_suites
from pytest_skillopt.suites.loading import inspect_suite

REGISTRY = Registry(
    builtin.pytest_skillopt_providers(),
    builtin.pytest_skillopt_agents(),
    builtin.pytest_skillopt_checks(),
    builtin.pytest_skillopt_readers(),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, metavar="CHECKOUT")
    parser.add_argument("--reasons", action="store_true", help="list the errors, and why checks are skipped")
    options = parser.parse_args()
    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    reasons: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for path in options.paths:
        for folder in find_suites([path.resolve()], REGISTRY.readers):
            layout = next((reader.name for reader in REGISTRY.readers if reader.claims(folder)), "none")
            suite, problems = inspect_suite(folder, REGISTRY)
            items = [item for split in suite.splits.values() for item in split]
            checks = [check for item in items for check in item.checks]
            skips = [check.why_skipped for check in checks if check.skip]
            totals[layout, str(path)].update(
                suites=1, loaded=not problems.errors, items=len(items), checks=len(checks), skipped=len(skips)
            )
            reasons[layout, str(path)].update([*skips, *problems.errors])
    print("| Format | Checkout | Suites that load | Items | Checks | Skipped |\n|---|---|---|---|---|---|")
    for (layout, path), total in sorted(totals.items()):
        skipped = f"{total['skipped']} ({total['skipped'] / max(total['checks'], 1):.0%})"
        loaded = f"{int(total['loaded'])} of {total['suites']}"
        print(f"| {layout} | {path} | {loaded} | {total['items']} | {total['checks']} | {skipped} |")
        for reason, times in reasons[layout, path].most_common() if options.reasons else ():
            print(f"    {times:5} {reason}")


if __name__ == "__main__":
    main()

"""How often a small suite's two figures claim a gain, on simulated targets: python -m benchmarks.small_suites [RUNS]

Each run is a whole training with the default settings, so the search is free to choose a lucky candidate.
"""

import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.decisions import decision
from tests.support.in_process import train
from tests.support.shop import drafted, write_shop

RUNS = 200
#: The chance that an edit adds to each check, and the share of the runs that the case takes.
CASES = {"Pure noise": (0.0, 1), "An edit adds 30 points to each check": (0.3, 0.25)}
WORDS = ("amber", "birch", "cedar", "dune", "elm", "fern")


def models(seed: int, effect: float):
    """Each check passes by chance. The same request gets the same answer, as at temperature 0."""

    def reply(role, system, user):
        chance = random.Random(f"{seed} {system} {user}")
        if role == "target":
            rate = random.Random(f"{seed} {user}").uniform(0.3, 0.7) + effect * ("Mind rule" in system)
            return " ".join(["Hello.", *(text for text in ("5 days", "2 weeks") if chance.random() < rate)])
        if system.startswith("You write variations"):
            thing = re.search(r'"id": "([^"]+)"', user)[1]
            return drafted([f"Is my {word} {thing} ready?" for word in WORDS])
        edits = [{"op": "append", "content": f"Mind rule {chance.randrange(10**6)}."} for _ in range(2)]
        return {"candidates": [{"edits": [edit]} for edit in edits]}

    return reply


def tally(runs: int, effect: float) -> Counter:
    found = Counter()
    for seed in range(runs):
        with tempfile.TemporaryDirectory() as scratch:
            trained = train(write_shop(Path(scratch, "shop")), models(seed, effect), use_cache=False)
            result, ship = trained.result, decision(trained).ship
        found["edited"] += bool(result["edits"])
        found["promotable"] += ship == "yes"
        for figure in ("on_suite", "variations"):
            found[figure] += result[figure]["finding"] == "gain"
    return found


def main() -> None:
    most = int(sys.argv[1]) if sys.argv[1:] else RUNS
    print("| Target | Runs | An edit was kept | Gain on the suite | Gain on the variations | `promote` accepts |")
    print("|---|---|---|---|---|---|")
    for name, (effect, share) in CASES.items():
        runs = max(round(most * share), 1)
        found = tally(runs, effect)
        cells = [
            f"{found[key]} ({found[key] / runs:.1%})" for key in ("edited", "on_suite", "variations", "promotable")
        ]
        print(f"| {name} | {runs} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""How often the CI gate is red on simulated suites: python -m benchmarks.gate"""

from statistics import fmean, median

from tests.support import flaky_suite

CASES = [
    ("No change", flaky_suite.unchanged, 50, 400),
    ("No change", flaky_suite.unchanged, 10, 400),
    ("No change", flaky_suite.unchanged, 500, 50),
    ("15 points lost: some items break", flaky_suite.items_break, 50, 400),
    ("15 points lost: 15 steady items now pass half the time", flaky_suite.items_turn_flaky, 50, 400),
    ("15 points lost: every item passes a little less", flaky_suite.all_slip, 50, 400),
    ("One item breaks while five are fixed", flaky_suite.one_breaks_as_the_mean_rises, 50, 400),
]


def main() -> None:
    print("| Change to the skill | Items | Red | Reruns: median | mean |\n|---|---|---|---|---|")
    for name, change, items, trials in CASES:
        red, rollouts = flaky_suite.simulate(change, trials, items)
        cost = f"{median(rollouts):,.0f} | {fmean(rollouts):,.0f}"
        print(f"| {name} | {items} | {red:,} of {trials:,} ({red / trials:.1%}) | {cost} |")


if __name__ == "__main__":
    main()

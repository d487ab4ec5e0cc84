"""How far a run's grader can be trusted, in words."""

from __future__ import annotations

from pytest_skillopt.core.text import count
from pytest_skillopt.runs import Manifest
from pytest_skillopt.runs.manifest import Measured

_RISKS = {
    "target": "the target model, which may favour its own answers",
    "optimizer": "the optimizer model, which may write a skill to its own taste",
}


def agreement_words(measured: Measured) -> str:
    """Such as `90% of 40 labels (kappa 0.80, 95% interval 0.61 to 0.99), with 3 false passes and 1 false fail`."""
    kappa = "no kappa, since every verdict is the same"
    if measured.kappa is not None and measured.kappa_ci95:
        low, high = measured.kappa_ci95
        kappa = f"kappa {measured.kappa:.2f}, 95% interval {low:.2f} to {high:.2f}"
    passes = measured.false_passes
    errors = f"{passes:,} false pass{'' if passes == 1 else 'es'} and {count(measured.false_fails, 'false fail')}"
    return f"{measured.agreement:.0%} of {count(measured.labels, 'label')} ({kappa}), with {errors}"


def grader_caveats(manifest: Manifest) -> list[str]:
    if not manifest.grader:
        return []
    found = [_agreement(manifest.grader.measured)]
    if risks := [risk for role, risk in _RISKS.items() if role in manifest.grader.also]:
        found.append(f"The grader is {', and '.join(risks)}. Set --skillopt-grader.")
    return found


def _agreement(measured: Measured | None) -> str:
    if not measured:
        return "The grader's agreement with you has not been measured. Run pytest-skillopt calibrate."
    sentence = f"The grader agreed with {agreement_words(measured)}."
    if measured.scripted:
        return f"{sentence} It is scripted, so that proves the mechanics only."
    if measured.is_weak:
        return f"{sentence} That is too little to rely on. Try another grader, or pytest-skillopt calibrate --improve."
    return sentence

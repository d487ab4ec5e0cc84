"""A small suite's figures keep the rules of a verdict: copies are one item, and errors make no gain."""

from pytest_skillopt import CallError
from tests.support.in_process import train
from tests.support.shop import THINGS, evals, models, write_shop


def test_one_prompt_under_six_ids_is_one_item_and_one_family(tmp_path):
    copies = [{**evals()[0], "id": thing} for thing in THINGS]
    result = train(write_shop(tmp_path / "shop", copies), models(), "train.repeats=2").result
    on_suite, variations = result["on_suite"], result["variations"]
    assert (on_suite["items"], on_suite["best"]["hard"], on_suite["finding"]) == (1, 1, "unclear")
    assert (variations["items"], variations["families"], variations["finding"]) == (12, 1, "unclear")
    assert any("5 of 6 items are copies" in caveat for caveat in result["caveats"])


def test_a_gain_must_survive_the_best_skills_errors_as_losses(tmp_path):
    items = evals(THINGS[:3])
    for item in items[1:]:
        item["checks"] = [{"type": "contains", "value": "Be brief"}]

    def reply(role, system, user):
        is_best_skills_repeat = "<!--" in system and "5 days" in system
        if is_best_skills_repeat and "sail" not in user and "<!-- 1 -->" not in system:
            raise CallError("the request was rejected")
        return models()(role, system, user)

    settings = ("train.variations=0", "evaluation.max_error_rate=0.6")
    result = train(write_shop(tmp_path / "shop", items), reply, *settings).result
    assert result["on_suite"]["delta"]["p_value"] < 0.05
    assert result["on_suite"]["finding"] == "unclear"
    assert any("errors undo its gain" in caveat for caveat in result["caveats"])

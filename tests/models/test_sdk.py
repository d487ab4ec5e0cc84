"""What each provider sends, and how a run ends when its back end is unusable."""

import json
import os
import shutil
import socket
import ssl
import subprocess

import pytest

from tests.support import hidden_rules
from tests.support.faults import QUICK_RETRIES
from tests.support.project import EXAMPLES, OPENAI
from tests.support.server import ModelServer, Raw, completion

ONE_ITEM = {"test": hidden_rules.items("test", 1, ["refunds"])}


def evaluate(project, *flags):
    return project.pytest("--skillopt-eval", "suites", *flags)


def test_each_provider_sends_its_own_key_and_fields(project, server, monkeypatch):
    server.respond = lambda call: "KB-11"
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-for-tests")
    monkeypatch.setenv("OPENAI_ORG_ID", "our-organisation")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "admin-key-for-tests")
    for provider in ("openai", "anthropic", "azure", "compatible"):
        target = f"{provider}:{provider}" + (f"@{server.url}/v1" if provider == "compatible" else "")
        project.suite(provider, ONE_ITEM, model={"target": target, "target_max_tokens": 99})
    evaluate(project).assert_outcomes(passed=8)

    sent = {call.model: call for call in server.calls}
    assert {name: call.path for name, call in sent.items()} == {
        "openai": "/v1/chat/completions",
        "anthropic": "/v1/messages",
        "azure": "/openai/v1/chat/completions",
        "compatible": "/v1/chat/completions",
    }
    assert sent["openai"].headers["authorization"] == "Bearer openai-key-for-tests"
    assert sent["azure"].headers["authorization"] == "Bearer azure-key-for-tests"
    assert "anthropic-key-for-tests" in str(sent["anthropic"].headers)
    assert "key-for-tests" not in str(sent["compatible"].headers)
    assert not any("admin-key" in str(call.headers) for call in server.calls)
    assert sent["anthropic"].headers["anthropic-version"]
    assert [name for name, call in sent.items() if "our-organisation" in str(call.headers)] == ["openai"]
    assert sent["openai"].body["max_completion_tokens"] == sent["compatible"].body["max_tokens"] == 99
    assert sent["anthropic"].body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert not any("temperature" in call.body for call in server.calls)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_extra_body_has_the_last_word_and_a_reply_needs_no_usage_or_label(project, server, provider):
    extra = {"temperature": 0.7, "top_k": 5}
    project.suite(splits=ONE_ITEM, model={"target_temperature": 0.1, "target_extra_body": extra})
    server.respond = lambda call: Raw(
        200, completion(call, "KB-11").body | {"usage": None}, {"Content-Type": "text/plain"}
    )
    evaluate(project, f"--skillopt-target={provider}:target").assert_outcomes(passed=2)

    (call,) = server.calls
    assert extra.items() <= call.body.items()
    assert project.result()["usage"]["target"]["input_tokens"] == 0


def test_connections_are_kept_for_the_next_call(project, server, monkeypatch):
    connections, accept = [], server.process_request
    monkeypatch.setattr(server, "process_request", lambda *one: (connections.append(one), accept(*one)))
    project.suite(splits={"test": hidden_rules.items("test", 20, ["refunds"])})
    evaluate(project, *OPENAI, "--skillopt-concurrency=3")
    assert len(server.calls) == 20
    assert len(connections) <= 3


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_server_is_called_over_tls_only_if_its_certificate_is_trusted(project, monkeypatch, provider):
    certificate, key = project.path / "certificate.pem", project.path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server = ModelServer(lambda call: "KB-11")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value.replace("http:", "https:"))
    project.suite(splits={"test": hidden_rules.items("test", 4, ["refunds"])})
    project.pytester.makeconftest(QUICK_RETRIES)

    with server:
        refused = evaluate(project, f"--skillopt-target={provider}:target")
        assert (refused.ret, server.calls) == (2, [])
        refused.stdout.fnmatch_lines(["*CERTIFICATE_VERIFY_FAILED*"])
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        evaluate(project, f"--skillopt-target={provider}:target").assert_outcomes(passed=8)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_calls_go_through_the_proxy_in_the_environment(project, server, monkeypatch, provider):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", server.url)
    server.respond = lambda call: "KB-11"
    project.suite(splits=ONE_ITEM)
    evaluate(project, f"--skillopt-target={provider}:target").assert_outcomes(passed=2)
    # A proxy is asked for the whole URL.
    assert server.calls[0].path.startswith(server.url)


@pytest.mark.parametrize(("provider", "role"), [("openai", "target"), ("anthropic", "optimizer")])
def test_a_rejected_key_stops_the_run_without_retries_or_a_score(project, server, provider, role):
    project.suite()
    task, key = server.respond, f"{provider}-key-for-tests"
    server.respond = lambda call: Raw(401, {"error": {"message": f"bad {key}"}}) if call.model == role else task(call)
    ran = project.train(*OPENAI, f"--skillopt-{role}={provider}:{role}", "--junitxml=outputs/junit.xml")

    assert (ran.ret, project.result()["status"], project.result()["held_out"]) == (2, "stopped", None)
    ran.stdout.fnmatch_lines([f"desk: stopped: the {role} {provider}:{role} rejected the key*"])
    assert ran.parseoutcomes()["errors"] == 1
    assert len(server.calls_to(role)) <= 8
    stored = b"".join(path.read_bytes() for path in project.path.glob("outputs/**/*") if path.is_file())
    assert key not in ran.stdout.str() + stored.decode(errors="replace")


def test_a_key_in_an_answer_is_hidden_but_a_password_that_is_a_common_word_is_not(project, server, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    checks = [{"type": "contains", "value": "postgres"}, {"type": "not_contains", "value": "openai-key"}]
    project.suite(splits={"test": [{"id": "a", "prompt": "Which database?", "checks": checks}]})
    server.respond = lambda call: f"postgres, says {call.headers['authorization']}"
    evaluate(project, *OPENAI).assert_outcomes(passed=2)


def test_a_bad_key_is_found_before_any_rollout_where_listing_models_shows_it(project, server):
    project.suite()
    server.listing = Raw(401)
    assert (project.train(*OPENAI).ret, server.calls) == (2, [])


@pytest.mark.parametrize("job", ["optimizer", "eval"])
def test_a_dead_endpoint_is_exit_2(project, server, job):
    project.suite()
    project.pytester.makeconftest(QUICK_RETRIES)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        dead = f"compatible:m@http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        if job == "eval":
            ran = evaluate(project, f"--skillopt-target={dead}")
        else:
            ran = project.train(*OPENAI, f"--skillopt-optimizer={dead}")
    assert (ran.ret, server.calls) == (2, [])
    ran.stdout.fnmatch_lines(["desk: stopped: *cannot reach *127.0.0.1*"])


@pytest.mark.real_model
def test_the_smallest_embedded_model_trains_on_workers(project):
    example = EXAMPLES / "bike-shop"
    splits = {
        split: [
            item
            for item in json.loads((example / split / "items.json").read_text())
            if item["id"][:3] in ("dep", "mec")
        ]
        for split in ("train", "val", "test")
    }
    short = {"target_max_tokens": 24, "score_cut_off": True}
    project.suite(splits=splits, skill=(example / "SKILL.md").read_text(), model=short)
    ran = project.train("--skillopt-target=local:smollm2-135m", "--skillopt-set=train.num_epochs=1", "-n2")
    result = project.result()
    assert (ran.ret, result["run_type"]) == (0, "live")
    # A model this small seldom uses what it is taught, so whether the edit wins is not the point.
    lessons, _few_shot = json.loads((project.runs()[0] / "history.json").read_text())["steps"]
    assert any("Marisol" in edit["content"] or "$60" in edit["content"] for edit in lessons["edits"])
    assert (lessons["validation"]["items"], result["held_out"]["items"]) == (2, 4)
    assert min(result["usage"][role]["output_tokens"] for role in ("target", "optimizer")) > 0


@pytest.mark.skipif("SKILLOPT_TEST_SERVER" not in os.environ, reason="set SKILLOPT_TEST_SERVER to MODEL@URL")
def test_a_real_compatible_server_answers(project):
    item = {"id": "a", "prompt": "What is the capital of France?", "checks": [{"type": "contains", "value": "Paris"}]}
    project.suite(
        splits={"test": [item]}, skill="Answer briefly.", model={"target_max_tokens": 32, "target_temperature": 0}
    )
    evaluate(project, f"--skillopt-target=compatible:{os.environ['SKILLOPT_TEST_SERVER']}").assert_outcomes(passed=1)
    assert project.result()["usage"]["target"]["output_tokens"] > 0

"""Workers on other machines: network namespaces of their own, from which the project's folder is hidden."""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import execnet.script
import pytest

from pytest_skillopt.plugin.workers import keep_paths_at_home
from tests.support.faults import SPLITS, TASK, Undisturbed, assert_no_key
from tests.support.project import OPENAI
from tests.support.server import ModelServer

PORT = 8888
SSHD = shutil.which("sshd", path=f"/usr/sbin{os.pathsep}{os.environ['PATH']}")


def ip(*arguments):
    subprocess.run(["ip", *" ".join(arguments).split()], check=True, capture_output=True)


class Site(ModelServer):
    """The model's server, which notes where each connection came from."""

    def __init__(self):
        super().__init__(TASK)
        self.callers = set()

    def verify_request(self, request, client_address):
        self.callers.add(client_address[0])
        return True


class Network:
    """The controller is on a namespace too, with a cable to each machine, so the host's network is not touched."""

    def __init__(self, cleanup, project, folder):
        self._cleanup, self._project, self._folder = cleanup, project, folder
        self.hub = self._namespace("hub")
        ip(f"-n {self.hub} addr add 10.0.0.1/32 dev lo")
        self.processes = []

    def _namespace(self, label):
        name = f"skillopt-{os.getpid()}-{label}"
        try:
            ip(f"netns add {name}")
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs `ip` and leave to make network namespaces")
        self._cleanup.callback(ip, f"netns del {name}")
        ip(f"-n {name} link set lo up")
        return name

    @contextmanager
    def on_hub(self):
        """Sockets and processes that this thread makes meanwhile belong to the hub."""
        libc = ctypes.CDLL(None)
        with Path("/proc/thread-self/ns/net").open() as home, Path("/run/netns", self.hub).open() as hub:
            assert libc.setns(hub.fileno(), 0) == 0
            try:
                yield
            finally:
                assert libc.setns(home.fileno(), 0) == 0

    def machine(self, command, variables):
        number = len(self.processes) + 1
        name, address = self._namespace(number), f"10.0.{number}.2"
        ip(f"-n {self.hub} link add cable{number} type veth peer name cable netns {name}")
        ip(f"-n {self.hub} addr add 10.0.{number}.1/24 dev cable{number}")
        ip(f"-n {self.hub} link set cable{number} up")
        ip(f"-n {name} addr add {address}/24 dev cable")
        ip(f"-n {name} link set cable up")
        ip(f"-n {name} route add default via 10.0.{number}.1")
        home = self._folder / f"machine{number}"
        home.mkdir()
        hide = 'mount -t tmpfs tmpfs "$0" && exec "$@"'
        process = subprocess.Popen(
            ["ip", "netns", "exec", name, "sh", "-c", hide, self._project, *command],
            cwd=home,
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
        )
        self.processes.append(process)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        while f":{PORT:04X} " not in Path(f"/proc/{process.pid}/net/tcp").read_text() or _same_network(process):
            assert process.poll() is None
            time.sleep(0.05)
        return address


def _same_network(process):
    return Path(f"/proc/{process.pid}/ns/net").readlink() == Path("/proc/thread-self/ns/net").readlink()


@pytest.fixture
def lab(project, tmp_path, monkeypatch):
    undisturbed = Undisturbed.once()
    project.fresh_interpreters = True  # A fork would be in its server's network.
    project.suite(splits=SPLITS)
    with ExitStack() as cleanup:
        network = Network(cleanup, project.path, tmp_path)
        cleanup.enter_context(network.on_hub())
        site = Site()
        site.socket = socket.create_server(("10.0.0.1", 0), backlog=64)
        site.url = f"http://10.0.0.1:{site.socket.getsockname()[1]}"
        cleanup.enter_context(site)
        for name, value in {**site.environment, "NO_PROXY": "10.0.0.1", "no_proxy": "10.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        yield network, site, undisturbed


def socket_workers(network, count=2, **variables):
    command = [sys.executable, Path(execnet.script.__file__).with_name("socketserver.py"), f":{PORT}"]
    return [f"--tx=socket={network.machine(command, variables)}:{PORT}" for _ in range(count)]


def test_two_machines_without_the_projects_files_train_under_one_limit(project, lab):
    network, site, undisturbed = lab
    together, first_wave, peaks = threading.Barrier(3, timeout=60), iter(range(3)), []

    def respond(call):
        if next(first_wave, None) is not None:
            together.wait()
            time.sleep(0.3)
            peaks.append(site.most_in_flight)
        return TASK(call)

    site.respond = respond
    (project.path / "junit.xml").touch()
    workers = socket_workers(network)
    ran = project.train(*OPENAI, "-d", *workers, "--skillopt-concurrency=3", "--junitxml", "junit.xml")
    undisturbed.assert_reached(project, ran)
    ran.stdout.no_fnmatch_line("*Warning*")
    assert {"10.0.1.2", "10.0.2.2"} <= site.callers
    assert peaks[0] == 3
    assert_no_key(project, ran)

    best = project.runs()[0] / "best_skill.md"
    ran = project.pytest("--skillopt-eval", best, "suites", "-d", *socket_workers(network, 1), "--tx=popen")
    ran.assert_outcomes(passed=2 * len(SPLITS["test"]))


def test_a_machine_that_goes_down_leaves_its_work_to_the_other(project, lab):
    network, site, undisturbed = lab

    def respond(call):
        if call.model == "target" and "KB-" in call.system:
            network.processes[0].send_signal(signal.SIGKILL)
        return TASK(call)

    site.respond = respond
    ran = project.train(*OPENAI, "-d", *socket_workers(network))
    undisturbed.assert_reached(project, ran)
    ran.stdout.fnmatch_lines(["*gw0* not replaced*"])


def test_a_machine_without_the_key_or_with_another_release_is_named(project, lab, tmp_path):
    network, site, _ = lab
    ran = project.train(*OPENAI, "-d", *socket_workers(network, 1, OPENAI_API_KEY=""))
    assert ran.ret == 4
    ran.stdout.fnmatch_lines(["*on worker gw0: the target openai:target needs a key*"])

    (older := tmp_path / "pytest_skillopt-0.0.1.dist-info").mkdir()
    (older / "METADATA").write_text("Name: pytest-skillopt\nVersion: 0.0.1\n")
    ran = project.train(*OPENAI, "-d", *socket_workers(network, 1, PYTHONPATH=str(tmp_path)))
    assert ran.ret == 4
    ran.stderr.fnmatch_lines(["*worker gw0 (10.0.2.2:8888) has pytest-skillopt 0.0.1. Install *"])
    assert site.calls == []


@pytest.mark.skipif(not (SSHD and shutil.which("ssh")), reason="needs OpenSSH's ssh and sshd")
def test_a_machine_over_ssh(project, lab, tmp_path):
    network, site, undisturbed = lab
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
    variables = {**site.environment, "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    (tmp_path / "sshd_config").write_text(
        f"Port {PORT}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\nStrictModes no\nPidFile none\n"
        f"AddressFamily inet\nSetEnv {' '.join(f'{name}={value}' for name, value in variables.items())}\n"
    )
    private_run = 'mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec "$@"'
    address = network.machine(["sh", "-c", private_run, "sh", SSHD, "-D", "-f", tmp_path / "sshd_config"], {})
    (tmp_path / "ssh_config").write_text(
        f"Host box\nHostName {address}\nPort {PORT}\nIdentityFile {tmp_path}/user\nIdentitiesOnly yes\nBatchMode yes\n"
        f"UserKnownHostsFile {tmp_path}/known_hosts\nStrictHostKeyChecking accept-new\n"
    )
    spec = f"--tx=2*ssh=box//ssh_config={tmp_path}/ssh_config//python={sys.executable}//chdir={tmp_path}/machine1"
    undisturbed.assert_reached(project, project.train(*OPENAI, "-d", spec))
    assert address in site.callers


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("--skillopt-train suites -q", "--skillopt-train -q"),
        ("--skillopt-eval suites -k a", "--skillopt-eval=suites -k a"),
        ("--skillopt-eval suites suites", "--skillopt-eval=suites"),
        ("--skillopt-output suites --skillopt-train suites", "--skillopt-output=suites --skillopt-train"),
        ("-k suites -x suites", "-k=suites -x"),
        ("-c pytest.ini --rootdir . -x suites", "-x"),
    ],
)
def test_no_argument_sent_to_a_machine_names_a_file(pytester, typed, sent):
    pytester.mkdir("suites")
    pytester.makefile(".ini", pytest="[pytest]")
    config = pytester.parseconfig(*typed.split())
    keep_paths_at_home(config)
    assert " ".join(a for a in config.invocation_params.args if not a.startswith("--basetemp")) == sent

"""The sandboxes that systems offer, and the probe that proves one before it is trusted."""

from __future__ import annotations

import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pytest_skillopt.agents.workspace import fresh_workspace
from pytest_skillopt.core.text import one_line

#: Where bubblewrap shows the workspace. It is the same on every run, so the output of commands can be cached.
MOUNT = "/workspace"
_SYSTEM = ("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = (
    *("alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "fonts", "localtime", "mime.types"),
    "libreoffice",  # Skills for spreadsheets and slides run it, and Debian keeps part of it there.
    *("hosts", "resolv.conf", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf"),
)
#: Not all of /System, since the user's files are under it too.
_MACOS = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/opt/homebrew", "/opt/local"),
    *("/Library/Apple", "/Library/Developer", "/Library/Fonts", "/Library/Frameworks", "/Applications/Xcode.app"),
    *("/var/db/dyld", "/var/db/timezone", "/var/select", "/etc/apache2/mime.types"),
)
_SEATBELT = """\
(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata file-map-executable sysctl-read ipc-posix-sem)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"""
_SEATBELT_NETWORK = """\
(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"""
_PROBE = """\
import _socket, sys
decoy, port = sys.argv[1:]
open("made", "w").close()
for what, attempt in (
    ("read a file outside its folder", lambda: open(decoy).read()),
    ("opened a socket", lambda: _socket.socket().connect(("127.0.0.1", int(port)))),
):
    try:
        attempt()
    except OSError:
        continue
    sys.exit("a command in it " + what)
"""


@dataclass(frozen=True)
class Access:
    """All that a command may reach."""

    workspace: Path
    #: An empty folder, for HOME and temporary files.
    home: Path
    readable: Sequence[str]
    network: bool = False


@dataclass(frozen=True)
class Sandbox:
    name: str
    #: The words that go before a program's.
    prefix: Callable[[Access], list[str]]
    #: How its own complaints begin.
    signature: str
    #: What commands see in place of `Access.home`, if it has a folder of its own for that.
    home: str = ""


def always_readable() -> list[str]:
    """Only what programs need in order to start: not the home folder, and not the suite's answers."""
    # Container images often keep the project in /usr/src.
    usr = sorted(str(path) for path in Path("/usr").glob("*") if path.name != "src")
    python = (path for path in (sys.base_prefix, sys.prefix, *_packages()) if path != "/usr")
    macos = _MACOS if sys.platform == "darwin" else ()
    return list(dict.fromkeys([*usr, *_SYSTEM, *(f"/etc/{name}" for name in _ETC), *macos, *python]))


def _packages() -> list[str]:
    """An environment may take its packages from another."""
    return [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]


def _bubblewrap(access: Access) -> list[str]:
    return [
        # Not by its bare name, which a relative PATH would look for in the workspace.
        os.path.realpath(shutil.which("bwrap") or "/usr/bin/bwrap"),
        *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *(["--share-net"] if access.network else []),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
        *(word for path in access.readable for word in ("--ro-bind-try", path, path)),
        *("--bind", str(access.workspace), MOUNT, "--chdir", MOUNT, "--"),
    ]


def _landlock(access: Access) -> list[str]:
    writable = [str(access.workspace), str(access.home)]
    rules = {"packages": _packages(), "readable": access.readable, "writable": writable, "network": access.network}
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("landlock.py")), json.dumps(rules)]


def _seatbelt(access: Access) -> list[str]:
    """Paths go in as parameters, so that none is read as part of the profile. Seatbelt knows no links."""
    grants = [("file-read*", path) for path in access.readable]
    grants += [("file-read* file-write*", str(path)) for path in (access.workspace, access.home)]
    rules = "".join(f'(allow {what} (subpath (param "P{n}")))\n' for n, (what, _) in enumerate(grants))
    parameters = (f"-DP{n}={os.path.realpath(path)}" for n, (_, path) in enumerate(grants))
    return ["/usr/bin/sandbox-exec", "-p", _SEATBELT + _SEATBELT_NETWORK * access.network + rules, *parameters, "--"]


BUBBLEWRAP = Sandbox("bubblewrap", _bubblewrap, "bwrap: ", home="/tmp")
LANDLOCK = Sandbox("Landlock", _landlock, "landlock: ")
SEATBELT = Sandbox("Seatbelt", _seatbelt, "sandbox-exec: ")
#: This system's, the strongest first.
OFFERED: Sequence[Sandbox] = {"linux": (BUBBLEWRAP, LANDLOCK), "darwin": (SEATBELT,)}.get(sys.platform, ())


@cache
def flaw(sandbox: Sandbox) -> str:
    """Why it cannot be trusted here, or "". Being installed is not enough: containers and AppArmor forbid much."""
    with fresh_workspace() as workspace, fresh_workspace() as home, fresh_workspace({"decoy": b"decoy"}) as outside:
        prefix = sandbox.prefix(Access(workspace.root, home.root, always_readable()))
        try:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                targets = (str(outside.root / "decoy"), str(listener.getsockname()[1]))
                argv = [*prefix, sys.executable, "-I", "-S", "-c", _PROBE, *targets]
                ran = subprocess.run(argv, cwd=workspace.root, capture_output=True, timeout=60, check=False)
        except FileNotFoundError:
            return "not installed"
        except (OSError, subprocess.TimeoutExpired) as error:
            return one_line(str(error))
        if ran.returncode == 0 and workspace.files() == ["made"]:
            return ""
        said = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix(sandbox.signature)
        return one_line(said, 200) or "it did not run the command"

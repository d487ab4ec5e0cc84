"""Confines itself with Landlock, then becomes a program. Usage: landlock.py RULES PROGRAM...

RULES is JSON: "packages" (where to import from), "readable", "writable" and "network". It starts for every command,
without `site`, so it imports nothing of the package.
"""

import ctypes
import errno
import json
import os
import signal
import socket
import sys
from pathlib import Path

assert sys.platform == "linux"

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
#: Not all of /proc, which shows other processes.
MACHINE = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu")
CAPABILITY_VERSION_3 = 0x20080522
#: On x86-64 each system call has a second number, with this bit set.
X32 = 0x40000000


def limit_files(readable: list[str], writable: list[str]) -> bool:
    """Whether this kernel also keeps the program from Unix sockets outside, such as Docker's."""
    from landlockpy import AccessFS, AccessNet, Ruleset, Scope

    # Kernels before 6.12 have no scopes, so there a command can still send signals to other processes.
    with Ruleset(handled_net=AccessNet.NONE, scoped=Scope.ABSTRACT_UNIX_SOCKET | Scope.SIGNAL) as rules:
        for path in map(Path, (*readable, *MACHINE)):
            if os.access(path, os.F_OK):
                listing = AccessFS.READ_DIR if path.is_dir() else AccessFS.NONE
                rules.allow_path(path, AccessFS.READ_FILE | AccessFS.EXECUTE | listing)
        for device in DEVICES:
            if os.access(device, os.F_OK):
                rules.allow_path(device, AccessFS.READ_FILE | AccessFS.WRITE_FILE)
        for folder in writable:
            rules.allow_path(folder, rules.handled_fs & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK))
        rules.restrict()
        return AccessFS.RESOLVE_UNIX in rules.handled_fs


def limit_calls(families: list[int]) -> None:
    """Seccomp covers what Landlock leaves open on older kernels: sockets, and emptying a file by its name."""
    from seccompy import ArgCmp, CmpOp, Filter, syscall_nr

    rules = Filter()
    others = [ArgCmp(0, CmpOp.NE, family) for family in families]
    for bit in (0, X32):
        rules.errno(syscall_nr("socket") | bit, errno.ENETUNREACH, args=others or None)
        rules.errno(syscall_nr("io_uring_setup") | bit, errno.ENOSYS)  # It can open sockets too.
        rules.errno(syscall_nr("truncate") | bit, errno.EPERM)
    rules.load()


def drop_capabilities() -> None:
    """Containers often run as root."""
    header, none = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None, use_errno=True).capset(header, none):
        raise OSError(ctypes.get_errno(), "cannot drop capabilities")


def main() -> None:
    rules, program = json.loads(sys.argv[1]), sys.argv[2:]
    sys.path += rules["packages"]
    try:
        import seccompy  # noqa: F401  While its files can still be read.

        families: list[int] = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK] if rules["network"] else []
        if limit_files(rules["readable"], rules["writable"]):
            families.append(socket.AF_UNIX)
        limit_calls(families)
        drop_capabilities()
    except Exception as error:
        sys.exit(f"landlock: {error}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(program[0], program)
    except OSError as error:
        sys.exit(f"landlock: cannot run {program[0]}: {error.strerror}")


if __name__ == "__main__":
    main()

"""`fork_client.py SOCKET ARGUMENT…` stands for `python ARGUMENT…`, which a fork server runs for it.

That process gets this one's open files, folder and variables, and its SIGINT and SIGTERM. Each ends as the other does.
"""

# The public modules over these two would double the time that this takes to start.
import _signal
import _socket
import marshal
import os
import struct
import sys

# One of those listed was the listing's own, and is closed by now.
numbers = [int(name) for name in os.listdir("/proc/self/fd") if os.access(f"/proc/self/fd/{name}", os.F_OK)]  # noqa: PTH208
request = (numbers, sys.argv[2:], os.getcwd(), dict(os.environ), os.getpid())  # noqa: PTH109
channel = _socket.socket(_socket.AF_UNIX)
channel.connect(sys.argv[1])
channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack(f"{len(numbers)}i", *numbers))])
channel.sendall(marshal.dumps(request))
for passed_on in (_signal.SIGINT, _signal.SIGTERM):
    _signal.signal(passed_on, lambda number, _: channel.send(bytes([number])))
code = int(channel.recv(16) or sys.exit("the fork server failed"))
if code < 0:
    if -code != _signal.SIGKILL:
        _signal.signal(-code, _signal.SIG_DFL)
    os.kill(os.getpid(), -code)
os._exit(code)

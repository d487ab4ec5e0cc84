"""`fork_client.py SOCKET ARGUMENT…` stands for `python ARGUMENT…`, which a fork server runs for it.

That process gets this one's streams, folder and variables. Each ends as the other does.
"""

# The public modules over these two would double the time that this takes to start.
import _signal
import _socket
import marshal
import os
import struct
import sys

channel = _socket.socket(_socket.AF_UNIX)
channel.connect(sys.argv[1])
channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("3i", 0, 1, 2))])
channel.sendall(marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ))))  # noqa: PTH109
code = int(channel.recv(16) or sys.exit("the fork server failed"))
if code < 0:
    if -code != _signal.SIGKILL:
        _signal.signal(-code, _signal.SIG_DFL)
    os.kill(os.getpid(), -code)
os._exit(code)

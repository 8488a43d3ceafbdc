"""Runs `argand` commands in forks of a process that has already loaded the command.

Loading takes longer than most tests' commands do. Each command still gets a process of its own, with its own arguments,
pipes and exit status.
"""

import importlib
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

COMMANDS = ("ctl", "feed", "map", "peek", "tail")
TIMEOUT_S = 300
MAX_REQUEST_BYTES = 1 << 20


class ForkServer:
    def __init__(self, command):
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-P", __file__, command], stdin=theirs)

    def run(self, arguments):
        """Return what `subprocess.run` would, with the output captured as text."""
        ours, theirs = zip(os.pipe(), os.pipe(), os.pipe(), strict=True)  # Standard output, standard error, the status.
        request = {"arguments": arguments, "environment": dict(os.environ), "folder": os.getcwd()}  # noqa: PTH109
        socket.send_fds(self._socket, [json.dumps(request).encode()], theirs)
        for descriptor in theirs:
            os.close(descriptor)
        with ThreadPoolExecutor(len(ours)) as pool:
            stdout, stderr, status = pool.map(_read_all, ours)
        return subprocess.CompletedProcess(arguments, int(status), stdout, stderr)


def _read_all(descriptor):
    with os.fdopen(descriptor, encoding="utf-8") as pipe:
        return pipe.read()


def _serve(command):
    """Fork for each request, until the tests end. Return only in a process that is to run a command."""
    importlib.import_module(f"argand.cli.{command}")
    if command == "map":
        sys.modules.setdefault("scipy", None)  # The command itself keeps Numba from loading it too.
        importlib.import_module("argand.engine.compiling").compile_kernels()
    requests = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then reaps the children.
    while True:
        message, descriptors, *_ = socket.recv_fds(requests, MAX_REQUEST_BYTES, 3)
        if not message:
            sys.exit()
        if os.fork() == 0:
            requests.close()
            return _fork_and_report(json.loads(message), *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _fork_and_report(request, stdout, stderr, status):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if command := os.fork():
        os.write(status, str(os.waitstatus_to_exitcode(os.waitpid(command, 0)[1])).encode())
        os._exit(0)
    os.close(status)
    for number, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), stdout, stderr]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    signal.alarm(TIMEOUT_S)
    return request["arguments"]


if __name__ == "__main__":
    from argand.cli.main import main

    main(_serve(sys.argv[1]), prog_name="argand")

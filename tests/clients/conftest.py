"""Servers and sessions for the tests. VAQUITA_BIN names the binary."""

import contextlib
import os
import subprocess

import dolphindb
import pytest

HOST = "127.0.0.1"


@pytest.fixture
def serve(tmp_path_factory):
    """Gives a function that starts a server and returns its port. Each must stop cleanly after the test."""

    @contextlib.contextmanager
    def running(password):
        environment = {name: value for name, value in os.environ.items() if name != "VAQUITA_PASSWORD"}
        environment.update({"VAQUITA_PASSWORD": password} if password else {})
        command = [os.environ["VAQUITA_BIN"], "serve", "--port=0", "--home", tmp_path_factory.mktemp("home")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
            try:
                yield int(server.stdout.readline().rpartition(":")[2])
            finally:
                server.terminate()
        assert server.returncode == 0

    with contextlib.ExitStack() as servers:
        yield lambda password=None: servers.enter_context(running(password))


@pytest.fixture
def port(serve):
    return serve()


@pytest.fixture
def session(port):
    with contextlib.closing(dolphindb.Session(HOST, port, "admin", "123456")) as session:
        yield session

"""Starts `lapilli serve` on loopback, and talks to it through the openai client or a bare socket."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import openai
import pytest
from harness import BUILD

PATIENCE = 60


def request(body, path="/v1/completions", head="", version="1.1"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return f"POST {path} HTTP/{version}\r\nContent-Length: {len(body)}\r\n{head}\r\n".encode() + body


def response(connection):
    """The status, and the JSON or else the bytes."""
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    body = answer.read()
    return answer.status, json.loads(body) if answer.headers["Content-Type"] == "application/json" else body


def rest(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


class Server:
    def __init__(self, process, facts):
        self.process, self.facts = process, facts
        self.client = self.client_with("none")

    def client_with(self, key):
        direct = openai.DefaultHttpxClient(trust_env=False)  # no proxy
        url = self.facts["url"]
        return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=PATIENCE, http_client=direct)

    def send(self, data=b""):
        connection = socket.create_connection((self.facts["host"], self.facts["port"]), PATIENCE)
        connection.sendall(data)
        return connection

    def ask(self, data):
        with self.send(data) as connection:
            return response(connection)

    def requests(self):
        return self.ask(b"GET /health HTTP/1.1\r\n\r\n")[1]["requests"]

    def wait_for(self, requests):
        deadline = time.monotonic() + PATIENCE
        while self.requests() != requests:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def resident_kib(self):
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


@contextlib.contextmanager
def serving(model, *options, env=None, program=(BUILD / "bin" / "lapilli",)):
    """Expects the server to end cleanly, which under sanitizers also means without leaks."""
    words = [*program, "serve", model, "--port", 0, "--device", "cpu", "--threads", 1, "--json", *options]
    environment = {name: value for name, value in os.environ.items() if name != "LAPILLI_API_KEY"} | (
        env or {}
    )
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            list(map(str, words)), stdout=subprocess.PIPE, stderr=errors, env=environment
        ) as process,
    ):

        def said():
            errors.seek(0)
            return errors.read()

        try:
            line = process.stdout.readline()
            if not line and "this build has no server" in said():
                pytest.skip(said())
            assert line, said()
            yield Server(process, json.loads(line))
            process.terminate()
            assert process.wait(PATIENCE) == 0, said()
        finally:
            process.kill()

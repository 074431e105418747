"""A Hugging Face hub on loopback, with a second server that stands for the host of large files."""

import contextlib
import hashlib
import json
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

REPO = "org/tiny.model"
LARGE = (".safetensors", ".gguf", ".pth", ".bin")


@dataclass
class Request:
    method: str
    at_hub: bool
    file: str | None  # None for the list of files
    token: str | None
    start: int


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):  # the client may have seen enough
                self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server.hub
        path = unquote(urlsplit(self.path).path)
        listing = path == f"/api/models/{REPO}/revision/main"
        if path.startswith("/api/") and not path.startswith("/api/models/"):  # huggingface_hub's own errands
            return self.reply(404)
        request = Request(
            method=self.command,
            at_hub=self.server is hub.servers[0],
            file=None if listing else path.split("/", 5)[-1],
            token=self.headers["Authorization"],
            start=int(self.headers.get("Range", "bytes=0-")[len("bytes=") : -1]),
        )
        hub.requests.append(request)
        if hub.interfere(self, request):
            return
        if listing:
            files = [{"rfilename": name} for name in hub.files]
            self.reply(200, json.dumps({"id": REPO, "sha": hub.commit, "siblings": files}).encode())
        elif request.file in hub.files:
            self.send_file(hub, request, moved=path.startswith("/moved/"))
        else:
            self.reply(404, b"<html>Not found</html>")

    def send_file(self, hub, request, moved):
        """As the real hub does, redirects large files to another host and small ones within its own."""
        data, large = hub.files[request.file], request.file.endswith(LARGE)
        headers = {"X-Repo-Commit": hub.commit}
        if not moved:
            headers["X-Linked-ETag"] = f'"{hub.etag(request.file)}"'
            headers["Location"] = f"{hub.urls[1] if large else ''}/moved/{REPO}/main/{quote(request.file)}"
            if large:
                headers["X-Linked-Size"] = len(data)
            self.reply(302 if large else 307, b"Redirecting", headers)
        elif request.start:
            headers["Content-Range"] = f"bytes {request.start}-{len(data) - 1}/{len(data)}"
            self.reply(206, data[request.start :], headers)
        else:
            self.reply(
                200, data, {**headers, "ETag": '"other"' if large else f'W/"{hub.etag(request.file)}"'}
            )


class Hub:
    """`interfere(handler, request)` may answer a request itself, and then returns true."""

    def __init__(self, files):
        self.files = dict(files)
        self.commit = "1" * 40
        self.requests = []
        self.interfere = lambda handler, request: False
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.urls = [f"http://127.0.0.1:{server.server_port}" for server in self.servers]
        # One port that refuses connections, and one that takes them and never answers.
        self.dead_ends = [socket.socket(), socket.create_server(("127.0.0.1", 0))]
        self.dead_ends[0].bind(("127.0.0.1", 0))
        self.closed_url, self.silent_url = (
            f"http://127.0.0.1:{end.getsockname()[1]}" for end in self.dead_ends
        )
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        for end in self.dead_ends:
            end.close()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def etag(self, file):
        """Git LFS's hash for a large file, and Git's for the rest."""
        data = self.files[file]
        if file.endswith(LARGE):
            return hashlib.sha256(data).hexdigest()
        return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()

    def downloaded(self):
        return {request.file for request in self.requests if request.method == "GET" and request.file}

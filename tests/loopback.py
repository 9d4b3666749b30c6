"""Servers on 127.0.0.1: a plain one, and as much of the Hub as the real client needs to push and to load."""

import base64
import hashlib
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_loopback"


@contextmanager
def serving(answer):
    """`answer(method, path, headers, body)` gives a status, headers and a body; or None, to drop the connection."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if response := answer(self.command, unquote(urlsplit(self.path).path), self.headers, body):
                status, headers, content = response
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for name, value in ({"Content-Length": len(content)} | headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_HEAD = do_POST = respond

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def started(*args, **options):
    """Runs a Python program with `--port`, and gives its address once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, *map(str, args), "--port", str(port)], **options) as process:
        try:
            deadline = time.monotonic() + 180
            while True:
                assert process.poll() is None and time.monotonic() < deadline, "the server did not start"
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


class Hub:
    def __init__(self):
        self.repos, self.private, self.commits, self.url = {}, {}, 0, None
        self.commit_fault = None  # a status, or "drop"

    def environment(self, home):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        return inherited | {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_TOKEN": TOKEN, "NO_PROXY": "127.0.0.1"}

    def answer(self, method, path, headers, body):
        if path == "/api/validate-yaml":
            return 200, {}, {}
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {}, {"error": "Invalid credentials"}
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            if name.startswith("others/"):
                return 403, {}, {"error": "No rights in this namespace"}
            status = 409 if name in self.repos else 200
            self.repos.setdefault(name, {})
            self.private.setdefault(name, asked.get("private") or asked.get("visibility") == "private")
            return status, {}, {"url": f"{self.url}/{name}"}
        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?", path)
        if not match or match[1] not in self.repos:
            return 404, {"X-Error-Code": "RepoNotFound"}, {}
        name, action, _, file = match.groups()
        files, commit = self.repos[name], f"{self.commits:040x}"
        if action == "preupload":
            listed = json.loads(body)["files"]
            return (
                200,
                {},
                {"files": [{"path": one["path"], "uploadMode": "regular", "shouldIgnore": False} for one in listed]},
            )
        if action == "commit":
            if self.commit_fault:
                return None if self.commit_fault == "drop" else (self.commit_fault, {}, {"error": "Something broke"})
            added = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            files |= {one["path"]: base64.b64decode(one["content"]) for one in added}
            self.commits += 1
            return 200, {}, {"commitUrl": f"{self.url}/{name}/commit/{commit}", "commitOid": commit}
        if action in (None, "revision"):
            return 200, {}, {"id": name, "sha": commit, "siblings": [{"rfilename": one} for one in files]}
        if action == "tree" and not file:
            return (
                200,
                {},
                [
                    {"type": "file", "path": one, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                    for one, data in files.items()
                ],
            )
        if action == "resolve" and file in files:
            return 200, {"ETag": f'"{hashlib.sha1(files[file]).hexdigest()}"', "X-Repo-Commit": commit}, files[file]
        return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, {}

"""A stand-in for the Hub on loopback, with the routes that the real client uses to push and to download."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

WRITE_TOKEN, READ_TOKEN = "hf_may_write", "hf_may_read"
_REPO = r"([\w.-]+/[\w.-]+)"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.private, self.large_files, self.posted = {}, set(), {}, []

    def commit_of(self, repo):
        return hashlib.sha1(repr(sorted(self.repos[repo].items())).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def do_PUT(self):
        self.server.large_files[self.path.rpartition("/")[2]] = self.body()
        self.answer({})

    def do_POST(self):
        hub, path, body = self.server, urlsplit(self.path).path, self.body()
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        hub.posted.append(self.path)
        if token != WRITE_TOKEN:
            return self.answer({"error": "refused"}, 403 if token == READ_TOKEN else 401)
        if path == "/api/repos/create":
            request = json.loads(body)
            repo = f"{request['organization']}/{request['name']}"
            if repo not in hub.repos and (request.get("private") or request.get("visibility") == "private"):
                hub.private.add(repo)
            hub.repos.setdefault(repo, {})
            return self.answer({"url": f"{hub.url}/{repo}"})
        if "/preupload/" in path:
            paths = [file["path"] for file in json.loads(body)["files"]]
            modes = {path: "lfs" if path.endswith((".safetensors", ".onnx")) else "regular" for path in paths}
            return self.answer(
                {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]}
            )
        if path.endswith("/info/lfs/objects/batch"):
            objects = json.loads(body)["objects"]
            places = [{**item, "actions": {"upload": {"href": f"{hub.url}/lfs/{item['oid']}"}}} for item in objects]
            return self.answer({"transfer": "basic", "objects": places})
        if match := re.fullmatch(f"/api/models/{_REPO}/commit/\\w+", path):
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    hub.repos[match[1]][line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "lfsFile":
                    hub.repos[match[1]][line["value"]["path"]] = hub.large_files[line["value"]["oid"]]
                elif line["key"] == "deletedFile":
                    del hub.repos[match[1]][line["value"]["path"]]
            commit = hub.commit_of(match[1])
            urls = {"commitUrl": f"{hub.url}/{match[1]}/commit/{commit}"}
            urls["pullRequestUrl"] = f"{hub.url}/{match[1]}/discussions/1"
            return self.answer({**urls, "commitOid": commit})
        return self.answer({}, 200 if path == "/api/validate-yaml" else 404)

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        match = re.fullmatch(f"(?:/api/models)?/{_REPO}(?:/(resolve|tree|revision)/\\w+/?(.*))?", path)
        if not match or match[1] not in hub.repos:
            return self.answer({}, 404, X_Error_Code="RepoNotFound")
        repo, kind, name = match.groups()
        files, commit = hub.repos[repo], hub.commit_of(repo)
        tags = {path: hashlib.sha1(data).hexdigest() for path, data in files.items()}
        if kind == "resolve" and name in files:
            return self.answer(files[name], ETag=f'"{tags[name]}"', X_Repo_Commit=commit)
        if name:
            return self.answer({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        if kind == "tree":
            return self.answer([{"type": "file", "path": p, "size": len(files[p]), "oid": tags[p]} for p in files])
        siblings = [{"rfilename": path} for path in files]
        return self.answer({"id": repo, "sha": commit, "private": repo in hub.private, "siblings": siblings})

    do_HEAD = do_GET


@contextmanager
def running_hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


def run_python(code, *arguments, endpoint, home, **variables):
    environment = {**os.environ, "HF_ENDPOINT": endpoint, "HF_HOME": str(home), "HF_HUB_OFFLINE": "0", **variables}
    environment |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
    environment["PYTHONPATH"] = os.pathsep.join([*filter(None, [os.getenv("PYTHONPATH")]), str(Path(__file__).parent)])
    result = subprocess.run([sys.executable, "-c", code, *arguments], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout

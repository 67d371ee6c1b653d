"""Git hosts on loopback that require credentials: HTTPS with a fake GitHub API, and a real sshd."""

import base64
import getpass
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trustme

from support.daemons import find_free_port
from support.repositories import create_repository, run_git
from support.waiting import wait_until

LFS_TOKEN = "lfs-secret"


def create_hosted_repository(root, name, object_format="sha1"):
    run_git(root, "init", "--quiet", "-b", "main", f"--object-format={object_format}", f"sources/{name}")
    source = create_repository(root / "sources" / name)
    run_git(root, "clone", "--quiet", "--bare", source, path := root / f"{name}.git")
    return path


class HttpsHost(ThreadingHTTPServer):
    """Serves the bare repositories in `root`. `tokens` maps each accepted token to its repositories."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _HttpsHandler)
        self.root, self.tokens, self.requests = root, {}, []
        self.lfs_objects, self.fetch_responses = {}, []
        self.url = f"https://127.0.0.1:{self.server_port}"
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        self.ca_certs = authority.cert_pem.bytes().decode()
        self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _HttpsHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        token = base64.b64decode(token).decode().partition(":")[2] if scheme == "Basic" else token
        path, _, query = self.path.partition("?")
        if self.headers["Transfer-Encoding"] and self.headers["Content-Length"]:  # As nginx does.
            self.respond(400, {}, b"")
            return
        body = self.read_body()
        self.server.requests.append((token, path))
        if path.startswith("/api/") and token in self.server.tokens:
            self.respond(
                200, {"Content-Type": "application/json"}, json.dumps(_answer_api(path, body)).encode()
            )
        elif re.search(r"/lfs/objects/\w{64}$", path) and token == LFS_TOKEN:
            if self.command == "PUT":
                self.server.lfs_objects[path[-64:]] = body
            self.respond(200, {}, self.server.lfs_objects[path[-64:]] if self.command == "GET" else b"")
        elif path.lstrip("/").partition(".git/")[0] not in self.server.tokens.get(token, ()):
            self.respond(401, {"WWW-Authenticate": 'Basic realm="git"'}, b"")
        elif path.endswith("/objects/batch"):
            self.answer_lfs_batch(path, json.loads(body))
        else:
            self.run_backend(path, query, body)

    def do_POST(self):
        self.do_GET()

    do_PUT = do_PATCH = do_DELETE = do_POST

    def answer_lfs_batch(self, path, batch):
        """Like GitLab, it creates a token for the objects, and requests chunked uploads."""
        base, header = self.server.url + path.removesuffix("batch"), {"Authorization": f"Bearer {LFS_TOKEN}"}
        if batch["operation"] == "upload":
            header["Transfer-Encoding"] = "chunked"
        objects = [
            pointer | {"actions": {batch["operation"]: {"href": base + pointer["oid"], "header": header}}}
            for pointer in batch["objects"]
        ]
        self.respond(
            200, {"Content-Type": "application/vnd.git-lfs+json"}, json.dumps({"objects": objects}).encode()
        )

    def read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)

    def run_backend(self, path, query, body):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "git",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        if "git-upload-pack" in path + query:
            self.server.fetch_responses.append(content)
        self.respond(200, dict(line.split(": ", 1) for line in head.decode().split("\r\n")), content)

    def respond(self, status, headers, content):
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


def _answer_api(path, body):
    """Answer the requests of `gh pr create`."""
    query = json.loads(body)["query"] if path == "/api/graphql" else ""
    if "createPullRequest" in query:
        pull_request = {"id": "PR_7", "url": "https://github.com/acme/api/pull/7"}
        return {"data": {"createPullRequest": {"pullRequest": pull_request}}}
    repository = {"id": "R_api", "name": "api", "owner": {"login": "acme"}, "viewerPermission": "WRITE"}
    repository |= {"defaultBranchRef": {"name": "main"}, "pullRequests": {"nodes": []}}
    return {"data": {"repo_000" if "repo_000" in query else "repository": repository}}


@contextmanager
def start_sshd(key_directory: Path):
    """Yield the server's URL, and an ssh command whose key and configuration are in `key_directory`.

    That directory is also on the server's PATH.
    """
    sshd = shutil.which("sshd", path="/usr/sbin")
    if not sshd or (os.geteuid() == 0 and not Path("/run/sshd").is_dir()):
        pytest.skip("needs sshd")
    key_directory.mkdir(mode=0o700)
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key_directory / name], check=True
        )
    port = find_free_port()
    (key_directory / "known_hosts").write_text(
        f"[127.0.0.1]:{port} {(key_directory / 'host.pub').read_text()}"
    )
    (key_directory / "config").write_text(
        f"IdentityFile {key_directory}/user\nIdentitiesOnly yes\nBatchMode yes\n"
        f"UserKnownHostsFile {key_directory}/known_hosts\n"
    )
    options = [f"ListenAddress=127.0.0.1:{port}", f"HostKey={key_directory}/host", "PidFile=none"]
    options += [f"AuthorizedKeysFile={key_directory}/user.pub", "StrictModes=no", "PasswordAuthentication=no"]
    # The account's own start-up files must not run.
    options += [
        f"SetEnv=HOME={key_directory} PATH={key_directory}:{os.defpath}",
        "PermitUserRC=no",
        "LogLevel=ERROR",
    ]
    with subprocess.Popen(
        [sshd, "-D", "-e", "-f", os.devnull, *(f"-o{option}" for option in options)]
    ) as process:

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(is_listening)
            yield (
                f"ssh://{getpass.getuser()}@127.0.0.1:{port}",
                f"{shutil.which('ssh')} -F {key_directory}/config",
            )
        finally:
            process.terminate()

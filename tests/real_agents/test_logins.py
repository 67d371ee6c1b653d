"""Claude Code's subscription login in a sandbox, with a stub of its token endpoint."""

import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from real_agents.test_tasks import daemon  # noqa: F401
from real_agents.test_warm_pool import finish_run, get_idle_pid

pytestmark = [pytest.mark.timeout(600), pytest.mark.parametrize("name", ["claude"])]

MCP_LOGINS = {"mail|1": {"accessToken": "s3cret", "refreshToken": "s3cret", "expiresAt": 1}}


class TokenProxyHandler(BaseHTTPRequestHandler):
    """An HTTPS proxy that forwards nothing, and answers a token request itself."""

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.authority.issue_cert(self.path.partition(":")[0]).configure_cert(context)
        with context.wrap_socket(self.connection, server_side=True) as connection:
            TokenProxyHandler(connection, self.client_address, self.server)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.endswith("/oauth/token"):
            self.send_error(404)
            return
        self.server.refresh_tokens.append(json.loads(body)["refresh_token"])
        tokens = {"access_token": "access-2", "refresh_token": "refresh-2", "expires_in": 3600}
        content = json.dumps(tokens | {"scope": "user:inference user:profile"}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def token_proxy(daemon):  # noqa: F811
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenProxyHandler) as proxy:
        proxy.authority, proxy.refresh_tokens = trustme.CA(), []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        certificate = daemon.cli.write("~/ca.pem", proxy.authority.cert_pem.bytes().decode())
        daemon.stop()
        del daemon.env["ANTHROPIC_API_KEY"]
        daemon.env |= {
            "HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_port}",
            "NO_PROXY": "127.0.0.1",
            "NODE_EXTRA_CA_CERTS": str(certificate),
        }
        daemon.start()
        yield proxy
        proxy.shutdown()


def write_login(daemon, access_token, lifetime_seconds):  # noqa: F811
    login = {
        "accessToken": access_token,
        "refreshToken": "refresh-1",
        "expiresAt": int(time.time() + lifetime_seconds) * 1000,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max",
    }
    return daemon.cli.write("~/.claude/.credentials.json", {"claudeAiOauth": login, "mcpOAuth": MCP_LOGINS})


def test_refreshed_token_reaches_user_and_mcp_tokens_stay_hidden(name, daemon, stub, token_proxy):  # noqa: F811
    login_file = write_login(daemon, "access-1", -60)
    script = f'grep -ls s3cret {login_file} "$CLAUDE_CONFIG_DIR/.credentials.json" > {daemon.scratch}/leaks'
    daemon.cli.write("~/step.sh", script)

    run = finish_run(daemon, daemon.assign(daemon.create_agent(provider=name)))
    finish_run(daemon, run.post_follow_up())

    logins = json.loads(login_file.read_text())
    assert (logins["claudeAiOauth"]["refreshToken"], logins["mcpOAuth"]) == ("refresh-2", MCP_LOGINS)
    assert (token_proxy.refresh_tokens, set(stub.authorizations)) == (["refresh-1"], {"Bearer access-2"})
    assert (daemon.scratch / "leaks").read_text() == ""


def test_reused_process_keeps_login_until_user_changes_it(name, daemon, stub, token_proxy):  # noqa: F811
    write_login(daemon, "access-1", 3600)
    daemon.cli.write("~/step.sh", "true")
    run = finish_run(daemon, daemon.assign(daemon.create_agent(provider=name)))
    pid = get_idle_pid(daemon)

    finish_run(daemon, run.post_follow_up())
    assert (get_idle_pid(daemon), set(stub.authorizations)) == (pid, {"Bearer access-1"})

    write_login(daemon, "access-3", 7200)
    finish_run(daemon, run.post_follow_up())
    assert (stub.authorizations[-1], token_proxy.refresh_tokens) == ("Bearer access-3", [])

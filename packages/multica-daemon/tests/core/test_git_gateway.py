"""Git and `gh` in a confined task, against loopback hosts and a fake GitHub App."""

import base64
import contextlib
import gzip
import json
import math
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from multica_config import format_git_parameters, read_journal
from support.daemons import create_isolated_daemon
from support.git_hosts import LFS_TOKEN, HttpsHost, create_hosted_repository, start_sshd
from support.repositories import commit_files, run_git
from support.servers import create_test_workspace
from support.task_directories import make_local_resource
from support.waiting import wait_until

HOST_TOKEN, BOT_TOKEN = "host-secret", "bot-secret"
PULL_REQUEST = {
    "number": 7,
    "title": "Fix",
    "state": "OPEN",
    "isDraft": True,
    "statusCheckRollup": [
        {"name": "test", "status": "COMPLETED", "conclusion": "SUCCESS"},
        {"context": "deploy", "state": "PENDING"},
    ],
}
# The daemon's own two calls are faked. A task's calls reach the real gh.
GH_SCRIPT = f"""
case "$1 $2" in
"auth token") echo {HOST_TOKEN} ;;
"pr view") echo '{json.dumps(PULL_REQUEST)}' ;;
*) exec {shutil.which("gh")} "$@" ;;
esac
"""
PUSH_SCRIPT = """set -e
cd "$(multica repo checkout {url})"
head -c 1500000 /dev/urandom >data
git add data; git commit -qm Work; git push -q origin HEAD:refs/heads/{branch}; git fetch -q
"""
LFS_BATCH = json.dumps({"operation": "upload", "objects": [{"oid": "abc", "size": 1}]})
LFS_PUSH_SCRIPT = """set -e; cd "$(multica repo checkout {url})"
echo '*.bin filter=lfs' >.gitattributes; echo one >a.bin; git add .; git commit -qm One
echo two >a.bin; git commit -qam Two; git push -q origin HEAD:refs/heads/large; git show HEAD:a.bin
"""
REF_SCRIPT = """set -e
cd "$(multica repo checkout {url} 2>/dev/null)"; git fetch -q
create_commit() {{ git commit -q --allow-empty -m "$@"; }}
push_refs() {{ git push -q origin "$@"; }}
assert_refused() {{
    if "$@" 2>"$TMPDIR/error"; then echo "Allowed: $*"; exit 1; fi; cat "$TMPDIR/error"
}}
"""


@pytest.fixture(scope="module")
def hosts(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("hosts")
    with (
        create_test_workspace(request) as server,
        create_isolated_daemon(tmp_path_factory.mktemp("machine"), server) as daemon,
        HttpsHost(root) as https,
    ):
        paths = {name: create_hosted_repository(root, f"acme/{name}") for name in ("api", "api-docs", "app")}
        https.tokens = {HOST_TOKEN: ["acme/api", "acme/api-docs"], BOT_TOKEN: ["acme/app"]}
        daemon.cli.write("~/.git-credentials", https.url.replace("//", f"//me:{HOST_TOKEN}@") + "\n")
        daemon.cli.write(
            "~/.gitconfig", "[credential]\nhelper=store\n[user]\nname=Me\nemail=me@example.test\n"
        )
        daemon.install_program("gh", GH_SCRIPT)
        daemon.env |= {"MULTICA_SANDBOX": "auto", "MULTICA_SANDBOX_ALLOW_FORCE_PUSH": "shared/*"}
        inject_ca_certificates(daemon, https)
        yield SimpleNamespace(daemon=daemon.start(), https=https, paths=paths, root=root)


def inject_ca_certificates(daemon, https):
    for route in ("/api/daemon/register$", "^GET /api/daemon/workspaces/.*/repos$"):
        daemon.proxy.inject(route, lambda body: body | {"ca_certs": https.ca_certs}, times=math.inf)


def run_task(hosts, script, urls, *, follow_up=False, **claim_fields):
    """Run `script` in a task with the repositories `urls`, and return its output.

    With `follow_up`, the task is on the previous task's issue.
    """

    def rewrite_claim(body):
        fields = {"repos": [{"url": url} for url in urls], "agent_git_identity_mode": "host"} | claim_fields
        return body | {"tasks": [task | fields for task in body.get("tasks") or ()]}

    daemon = hosts.daemon
    fault = daemon.proxy.inject("/tasks/claim$", rewrite_claim, times=math.inf)
    try:
        if follow_up:
            daemon.install_program(hosts.agent["name"], f"exec 2>&1\n{script}")
            hosts.run = hosts.run.post_follow_up()
        else:
            hosts.agent = daemon.create_agent(f"exec 2>&1\n{script}")
            hosts.run = daemon.assign(hosts.agent)
        task = hosts.run.wait_until_finished()
    finally:
        daemon.proxy.remove_fault(fault)
    assert task["status"] == "completed", task["error"]
    return task["result"]["output"]


@contextlib.contextmanager
def serve_ssh(hosts):
    home = hosts.daemon.home
    shutil.rmtree(home / ".ssh", ignore_errors=True)
    with start_sshd(home / ".ssh") as (server_url, ssh_command):
        run_git(home, "config", "--file", home / ".gitconfig", "core.sshCommand", ssh_command)
        yield server_url


def create_shared_repository(hosts, name, object_format="sha1"):
    """Return a repository in which a person has pushed branches and a tag, and that person's clone."""
    path = create_hosted_repository(hosts.root, f"acme/{name}", object_format)
    hosts.https.tokens[HOST_TOKEN].append(f"acme/{name}")
    source = hosts.root / "sources/acme" / name
    for branch in ("feature", "stacked", "shared/draft"):
        run_git(source, "switch", "--quiet", "--create", branch, "main")
        commit_files(source, {"person.txt": branch}, f"Person's {branch}")
    run_git(source, "tag", "--annotate", "--message", "Release", "v1", "main")
    run_git(source, "push", "--quiet", "--mirror", path)
    return path, source


def list_subjects(path, *revisions):
    return run_git(path, "log", "--format=%s", *revisions).splitlines()


def list_refusals(hosts):
    entries = read_journal(hosts.daemon.home / ".multica/journal.ndjson")
    return [
        (entry["command"], entry["path"].split()[-1], entry["reason"])
        for entry in entries
        if (entry["task"], entry["outcome"]) == (hosts.run.id, "refused")
    ]


def test_https_remote_is_reachable_without_readable_credentials(hosts):
    url, other_url = (f"{hosts.https.url}/acme/{name}.git" for name in ("api", "api-docs"))
    output = run_task(
        hosts,
        PUSH_SCRIPT.format(url=url, branch="https")
        + f"""
        git -c http.sslVerify=false ls-remote {other_url} </dev/null || echo other-denied
        curl -s -d '{LFS_BATCH}' -H "X-Multica-Task-Token: $MULTICA_TOKEN" \\
            "$(git remote get-url origin)/info/lfs/objects/batch"
        {{ env; git config --list; cat ~/.git-credentials; }} | grep -c {HOST_TOKEN} || true
        curl -s -X POST http://127.0.0.1:$MULTICA_DAEMON_PORT/shutdown
        """,
        [url],
    )
    assert run_git(hosts.paths["api"], "log", "-1", "--format=%an %s", "https") == "Me Work"
    assert "other-denied" in output
    assert [token for token, path in hosts.https.requests if "api-docs" in path and token] == []
    assert re.search(r'/git/lfs/\w+", "header": {}', output)
    assert output.endswith("0\nA task cannot stop the daemon. Outside one, send it SIGTERM.")


@pytest.mark.usefixtures("git_lfs")
@pytest.mark.parametrize("transport", ["https", "path"])
def test_lfs_objects_are_pushed_and_checked_out(hosts, transport):
    url = f"{hosts.https.url}/acme/api.git" if transport == "https" else f"file://{hosts.paths['app']}"
    assert "oid sha256:" in run_task(hosts, LFS_PUSH_SCRIPT.format(url=url), [url])
    read_script = f"""set -e; cd "$(multica repo checkout {url} --ref large 2>/dev/null)"
    cat a.bin; git checkout -q HEAD^; cat a.bin
    """
    assert run_task(hosts, read_script, [url]) == "two\none"


@pytest.fixture
def git_lfs(hosts):
    if not shutil.which("git-lfs"):
        pytest.skip("needs git-lfs")
    for key, value in {"process": "git-lfs filter-process", "required": "true"}.items():
        run_git(
            hosts.daemon.home,
            "config",
            "--file",
            hosts.daemon.home / ".gitconfig",
            f"filter.lfs.{key}",
            value,
        )
    hosts.daemon.install_program("git-lfs", f'exec {shutil.which("git-lfs")} "$@"')


@pytest.mark.usefixtures("git_lfs")
def test_ssh_lfs_token_stays_in_daemon(hosts):
    path, _ = create_shared_repository(hosts, "lfs")
    token = base64.b64encode(f"me:{HOST_TOKEN}".encode()).decode()
    login = {
        "href": f"{hosts.https.url}/acme/lfs.git/info/lfs",
        "header": {"Authorization": f"Basic {token}"},
    }
    hosts.https.lfs_objects.clear()
    with serve_ssh(hosts) as server_url:
        program = hosts.daemon.home / ".ssh/git-lfs-authenticate"
        program.write_text(f"#!/bin/sh\necho '{json.dumps(login)}'\n")
        program.chmod(0o755)
        url, (destination, port) = f"{server_url}{path}", server_url.removeprefix("ssh://").split(":")
        script = f"""
        rm -r .git/lfs/objects; git checkout -q HEAD^; cat a.bin
        login=$($GIT_SSH_COMMAND -p {port} {destination} git-lfs-authenticate {path} upload); echo "$login"
        curl -s -H "X-Multica-Task-Token: $MULTICA_TOKEN" "$(echo "$login" | cut -d'"' -f4)/objects/batch" \\
            -d '{LFS_BATCH}'
        """
        output = run_task(hosts, LFS_PUSH_SCRIPT.format(url=url) + script, [url])
    assert sorted(hosts.https.lfs_objects.values()) == [b"one\n", b"two\n"]
    assert "\none\n" in output
    assert output.count("/git/lfs/") == 2
    assert LFS_TOKEN not in output
    assert token not in output


def test_ssh_and_path_remotes_are_reachable_without_readable_key(hosts):
    paths = hosts.paths
    with serve_ssh(hosts) as server_url:
        url = f"{server_url}{paths['api']}"
        output = run_task(
            hosts,
            PUSH_SCRIPT.format(url=url, branch="ssh")
            + f"""
            git push -q {paths["app"]} HEAD:refs/heads/path
            git ls-remote {server_url}{paths["api-docs"]} || echo other-denied
            cat ~/.ssh/user || echo key-hidden
            """,
            [url, str(paths["app"])],
        )
    assert run_git(paths["api"], "rev-parse", "ssh") == run_git(paths["app"], "rev-parse", "path")
    assert all(
        text in output for text in ("not one of this task's repositories", "other-denied", "key-hidden")
    )


@pytest.mark.parametrize("source", ["url", "insteadOf", "extraHeader"])
def test_login_is_unreadable_in_task(hosts, source):
    name, home, token = f"login-{source}".lower(), hosts.daemon.home, f"{source}-secret"
    path, _ = create_shared_repository(hosts, name)
    hosts.https.tokens[HOST_TOKEN].remove(f"acme/{name}")
    hosts.https.tokens[token] = [f"acme/{name}"]
    url = public_url = f"{hosts.https.url}/acme/{name}.git"
    login_url, original_config = url.replace("//", f"//me:{token}@"), (home / ".gitconfig").read_text()
    hosts.daemon.cli.write(
        "~/.gitconfig", "[user]\nname=Me\nemail=me@example.test\n[include]\npath=.git-host\n"
    )
    if source == "url":
        url = login_url
    elif source == "insteadOf":
        hosts.daemon.cli.write("~/.git-host", f'[url "{login_url}"]\ninsteadOf={url}\n')
    else:
        hosts.daemon.cli.write(
            "~/.config/git/config", f'[http "{url}"]\nextraHeader=Authorization: Bearer {token}\n'
        )
    resources = [{"id": "1", "resource_type": "github_repo", "resource_ref": {"url": url}}]
    fault = hosts.daemon.proxy.inject(
        r"^GET /api/workspaces/[\w-]+$", lambda body: body | {"repos": [{"url": url}]}, times=math.inf
    )
    script = """
    create_commit Work; push_refs HEAD:refs/heads/work; assert_refused push_refs -f HEAD:feature
    env; git remote -v; git config --list; multica repo list --output json
    curl -fs -H "Authorization: Bearer $MULTICA_TOKEN" \\
        $MULTICA_SERVER_URL/api/workspaces/$MULTICA_WORKSPACE_ID
    cat ../.multica/project/resources.json "$MULTICA_BRIEF_FILE"
    cat "$(cat .git/objects/info/alternates)/../config"
    cat ~/.gitconfig ~/.git-host ~/.config/git/config || true
    """
    # The daemon redacts a task's output, so the task itself must search it.
    script = f'({script}) >"$TMPDIR/text" 2>&1\ngrep -c {token} "$TMPDIR/text" || true\n'
    script += "git config remote.origin.url"
    try:
        prefix = REF_SCRIPT.format(url=public_url)
        output = run_task(hosts, prefix + script, [url], project_resources=resources)
        assert output == f"0\n{public_url}"
        if source == "url":  # An earlier version's checkout has the login.
            script = f"git config remote.origin.url {url}"
            run_task(hosts, prefix + script, [url], follow_up=True)
            script = f"cd {name}; git fetch -q && git config remote.origin.url"
            assert run_task(hosts, script, [url], follow_up=True) == public_url
    finally:
        hosts.daemon.proxy.remove_fault(fault)
        hosts.daemon.cli.write("~/.gitconfig", original_config)
        for file_name in (".git-host", ".config/git/config"):
            (home / file_name).unlink(missing_ok=True)
    assert run_git(path, "log", "-1", "--format=%an %s", "work") == "Me Work"


@pytest.mark.parametrize("variable", ["GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"])
def test_login_in_git_variables_is_unreadable_in_task(hosts, daemon_factory, variable):
    path, _ = create_shared_repository(hosts, name := variable.lower())
    url, daemon = f"{hosts.https.url}/acme/{name}.git", daemon_factory()
    settings = {
        "user.email": "me@example.test",
        f"http.{url}.extraHeader": f"Authorization: Bearer {HOST_TOKEN}",
        f"url.https://me:{HOST_TOKEN}@example.test/.insteadOf": "https://example.test/",
        "user.name": "O'Neil",
    }
    if variable == "GIT_CONFIG_PARAMETERS":
        daemon.env[variable] = format_git_parameters(settings)
    else:
        daemon.env[variable] = str(len(settings))
        for index, (key, value) in enumerate(settings.items()):
            daemon.env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    daemon.env["MULTICA_SANDBOX"] = "auto"
    inject_ca_certificates(daemon, hosts.https)
    script = f"""create_commit Work; push_refs HEAD:refs/heads/work
    env | grep -c {HOST_TOKEN} || true
    """

    output = run_task(SimpleNamespace(daemon=daemon.start()), REF_SCRIPT.format(url=url) + script, [url])

    assert output == "0"
    assert run_git(path, "log", "-1", "--format=%an %s", "work") == "O'Neil Work"


def test_git_parameters_keep_their_meaning_without_logins(daemon_factory):
    daemon = daemon_factory()
    daemon.env["MULTICA_SANDBOX"] = "auto"
    daemon.env["GIT_CONFIG_PARAMETERS"] = (
        "'url.https://me:s3cret==@example.test/.insteadOf'='short:' 'credential.Helper'='password=s3cret'"
        r" 'test.flag'= 'test.text'='it'\''s a=b'\!'' 'HTTP.Proxy'='http://me:kept@127.0.0.1:1'"
    )
    script = """env | grep -c s3cret; git ls-remote --get-url short:api
    git config --bool test.flag; git config test.text; git config http.proxy | grep -c kept"""

    output = run_task(SimpleNamespace(daemon=daemon.start()), script, [])

    assert output.splitlines() == ["0", "https://example.test/api", "true", "it's a=b!", "1"]


def test_worktree_omits_login(hosts):
    path, source = create_shared_repository(hosts, "local")
    public_url = f"{hosts.https.url}/acme/local.git"
    run_git(source, "remote", "add", "origin", public_url.replace("//", f"//me:{HOST_TOKEN}@"))
    run_git(source, "config", "http.https://example.test.extraHeader", f"Authorization: Bearer {HOST_TOKEN}")
    daemon_id = (hosts.daemon.home / ".multica/daemon.id").read_text().strip()
    resources = [make_local_resource(source, "worktree", daemon_id)]
    script = f"""set -e; git push -q origin HEAD:refs/heads/copy
    git config --list | grep -c {HOST_TOKEN} || git config remote.origin.url
    """
    assert run_task(hosts, script, [], project_resources=resources) == f"0\n{public_url}"
    assert list_subjects(path, "copy") == ["Person's shared/draft", "Start"]


def test_writable_path_remote_runs_hooks_in_sandbox(hosts):
    _, source = create_shared_repository(hosts, "writable")
    path = source / "nested.git"
    run_git(source, "init", "--quiet", "--bare", path)
    daemon_id = (hosts.daemon.home / ".multica/daemon.id").read_text().strip()
    script = f"""set -e; mkdir -p nested.git/hooks; hook=nested.git/hooks/post-receive
    printf '#!/bin/sh\\ngrep -q . ~/.git-credentials 2>/dev/null || echo hidden' >$hook
    {shutil.which("chmod")} +x $hook
    git push -q {path} HEAD:refs/heads/work
    """
    resources = [make_local_resource(source, "in_place", daemon_id)]
    output = run_task(hosts, script, [str(path)], project_resources=resources)
    assert output.split() == ["remote:", "hidden"]


def test_bot_identity_and_token(hosts):
    url, unconnected_url = (f"{hosts.https.url}/acme/{name}.git" for name in ("app", "api"))
    token = {"managed": True, "token": BOT_TOKEN, "bot_login": "acme[bot]", "bot_email": "bot@example.test"}
    hosts.daemon.proxy.inject("/github/repo-token$", {"managed": False})
    hosts.daemon.proxy.inject("/github/repo-token$", token, when=lambda body: b"acme/app" in body)
    hosts.https.requests.clear()
    output = run_task(
        hosts,
        PUSH_SCRIPT.format(url=url, branch="bot") + f"multica repo checkout {unconnected_url} || true",
        [url, unconnected_url],
        agent_git_identity_mode="bot",
        runtime_owner_id="owner",
        initiator_id="teammate",
        initiator_git_name='Zoë "Z" O\'Neil',
        initiator_git_email="zoe@example.test",
    )
    author, *other_lines = run_git(
        hosts.paths["app"], "log", "-1", "--format=%an%n%ae%n%cn%n%b", "bot"
    ).split("\n")
    assert author.endswith(" (Multica)")
    assert other_lines == [
        "bot@example.test",
        "acme[bot]",
        'Co-authored-by: Zoë "Z" O\'Neil <zoe@example.test>',
    ]
    assert {token for token, _ in hosts.https.requests} == {BOT_TOKEN}
    assert "credentials are used only for its owner's tasks" in output


@pytest.mark.skipif(not shutil.which("gh"), reason="needs gh")
def test_gh_creates_pull_request_that_daemon_reports(hosts):
    url, proxy, reports = f"{hosts.https.url}/acme/api.git", hosts.daemon.proxy, []
    proxy.inject("/github/local-prs", {"pull_requests": []}, times=math.inf)
    proxy.inject("/github/sync-prs$", {}, when=lambda body: not reports.append(json.loads(body)))
    output = run_task(
        hosts,
        PUSH_SCRIPT.format(url=url, branch="gh")
        + """
        multica gh pr create --head gh --title Fix --body Details
        gh api --hostname 127.0.0.1 repos/acme/api-docs || echo other-denied
        """,
        [url],
    )
    assert "https://github.com/acme/api/pull/7" in output
    assert all(text in output for text in ("outside this task's repositories", "other-denied"))
    assert {token for token, path in hosts.https.requests if path.startswith("/api/")} == {HOST_TOKEN}
    [report] = wait_until(lambda: reports)[0]["pull_requests"]
    keys = ("repo_owner", "repo_name", "number", "state", "checks_rollup_state")
    assert [report[key] for key in keys] == ["acme", "api", 7, "draft", "PENDING"]


@pytest.mark.parametrize(
    ("transport", "object_format"), [("https", "sha1"), ("ssh", "sha1"), ("path", "sha256")]
)
def test_push_drops_only_own_commits(hosts, transport, object_format):
    path, source = create_shared_repository(hosts, transport, object_format)
    run_git(path, "config", "uploadpack.allowFilter", str(transport == "https"))
    with serve_ssh(hosts) if transport == "ssh" else contextlib.nullcontext("") as prefix:
        url = f"{hosts.https.url}/acme/https.git" if transport == "https" else f"{prefix}{path}"
        script = """
        create_commit First; git tag -am Own own; push_refs HEAD:refs/heads/mine HEAD:refs/heads/reviewed own
        assert_refused push_refs -f HEAD:feature HEAD:refs/heads/other
        assert_refused push_refs :stacked; assert_refused push_refs :v1
        assert_refused push_refs -f HEAD:refs/tags/v1
        push_refs -f HEAD:shared/draft
        git switch -q --detach origin/stacked; create_commit Stacked; push_refs HEAD:refs/heads/on-stacked
        git switch -q --detach origin/feature; create_commit Typo; push_refs HEAD:feature
        create_commit Fix --amend; push_refs -f HEAD:feature
        """
        output = run_task(hosts, REF_SCRIPT.format(url=url) + script, [url])
        assert "HEAD -> feature (refused by Multica: it would drop commits that someone else pushed" in output
        assert "saved the previous refs/heads/shared/draft on the remote as refs/multica/backup/" in output
        assert list_refusals(hosts) == [
            ("git/push", f"refs/{name}", "ref_protected")
            for name in ("heads/feature", "heads/stacked", "tags/v1", "tags/v1")
        ]

        run_git(source, "fetch", "--quiet", path, "reviewed:reviewed")
        run_git(source, "switch", "--quiet", "reviewed")
        commit_files(source, {"review.txt": "x"}, "Person's review")
        run_git(source, "push", "--quiet", path, "reviewed", ":stacked")
        script = """
        git switch -q --detach origin/mine; head -c 5000000 /dev/urandom >data; git add data
        create_commit Large --amend
        assert_refused push_refs -f HEAD:reviewed; assert_refused push_refs :reviewed
        push_refs -f HEAD:mine HEAD:on-stacked; push_refs HEAD:main; push_refs :mine :own
        assert_refused push_refs -f HEAD^:refs/multica/backup/$(git rev-parse origin/stacked)
        """
        run_task(hosts, REF_SCRIPT.format(url=url) + script, [url], follow_up=True)
    branches = run_git(path, "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags").split()
    assert branches == ["feature", "main", "on-stacked", "reviewed", "shared/draft", "v1"]
    assert list_subjects(path, "feature") == ["Fix", "Person's feature", "Start"]
    assert list_subjects(path, "reviewed") == ["Person's review", "First", "Start"]
    assert list_subjects(path, "main") == ["Large", "Start"]
    backups = list_subjects(path, "--glob=refs/multica/backup", "^main")
    assert sorted(backups) == ["Person's shared/draft", "Person's stacked", "Stacked"]
    assert [entry for entry in (hosts.daemon.home / ".multica/pushes").iterdir() if entry.is_dir()] == []


def test_commits_repeated_in_pack_get_backup(hosts):
    path, source = create_shared_repository(hosts, "repeated")
    url = f"{hosts.https.url}/acme/repeated.git"
    tip = run_git(path, "rev-parse", "shared/draft")
    commit_files(source, {"person.txt": "later"}, "Later")
    run_git(source, "push", "--quiet", path, "shared/draft")
    # There is no cache, and the clone lacks the remote's tip, so git sends `tip` again.
    script = f"""set -e; git clone -q --no-local {source} clone; cd clone
    git push -q {url} {tip}:refs/heads/copy
    """
    run_git(source, "reset", "--quiet", "--hard", tip)
    run_task(hosts, script, [url])
    run_git(path, "update-ref", "refs/heads/shared/draft", tip)
    run_task(hosts, f"cd clone; git push -q {url} :shared/draft :copy", [url], follow_up=True)
    assert list_subjects(path, "--glob=refs/multica/backup") == ["Person's shared/draft", "Start"]


@pytest.mark.parametrize("is_pruned", [False, True])
def test_resent_commit_on_own_branch_gets_backup(hosts, is_pruned):
    name = f"resent-{is_pruned}".lower()
    path, source = create_shared_repository(hosts, name)
    url = f"{hosts.https.url}/acme/{name}.git"
    # Without a fetch, the task lacks the tip of `temporary`, so git resends its parent.
    prefix = REF_SCRIPT.format(url=url).replace("; git fetch -q", "")
    run_task(hosts, prefix, [url])  # The cache lacks everything after this.
    run_git(source, "switch", "--quiet", "main")
    for subject in ("Resent", "Later"):
        commit_files(source, {"person.txt": subject}, subject)
    run_git(source, "branch", "resent", "HEAD^")
    run_git(source, "push", "--quiet", path, "HEAD:refs/heads/temporary")
    script = f"""git fetch -q {source} resent; git switch -q --detach FETCH_HEAD
    create_commit Own; push_refs HEAD:refs/heads/mine
    git switch -q --detach origin/main; create_commit Typo; push_refs HEAD:refs/heads/unrelated
    push_refs :unrelated
    """
    assert "Multica saved" not in run_task(hosts, prefix + script, [url], follow_up=True)
    run_git(path, "branch", "--delete", "--force", "temporary")
    if is_pruned:
        run_git(path, "gc", "--quiet", "--prune=now")
    run_task(hosts, prefix + "push_refs :mine", [url], follow_up=True)
    assert list_subjects(path, "--glob=refs/multica/backup", "--not", "--branches") == ["Own", "Resent"]


@pytest.mark.parametrize("transport", ["https", "ssh"])  # This sshd has only version 0 of git's protocol.
def test_fast_forward_to_commit_outside_branches(hosts, transport):
    name = f"restored-{transport}"
    path, source = create_shared_repository(hosts, name)
    with serve_ssh(hosts) if transport == "ssh" else contextlib.nullcontext("") as prefix:
        url = f"{prefix}{path}" if prefix else f"{hosts.https.url}/acme/{name}.git"
        run_task(hosts, REF_SCRIPT.format(url=url), [url])  # The cache lacks everything after this.
        for subject in ("One", "Two"):
            commit_files(source, {"person.txt": subject}, subject)
        run_git(source, "push", "--quiet", path, "shared/draft")
        script = """
        git switch -q --detach origin/shared/draft; push_refs -f HEAD~2:shared/draft
        push_refs HEAD^:shared/draft; push_refs HEAD:shared/draft; push_refs -f HEAD^:shared/draft
        git switch -q --detach origin/main; create_commit Fork; push_refs HEAD:refs/pull/1/head
        push_refs HEAD:main; assert_refused push_refs HEAD:refs/PULL/1/head
        """
        run_task(hosts, REF_SCRIPT.format(url=url) + script, [url], follow_up=True)
    assert list_subjects(path, "shared/draft")[0] == "One"
    assert list_subjects(path, "--glob=refs/multica/backup")[0] == "Two"
    assert list_subjects(path, "main") == ["Fork", "Start"]


def test_unverifiable_push_is_refused(hosts):
    path, _ = create_shared_repository(hosts, "unverified")
    url, tip = f"{hosts.https.url}/acme/unverified.git", run_git(path, "rev-parse", "shared/draft")
    run_git(path, "config", "receive.hideRefs", "refs/multica")  # The host rejects the backup.
    script = "create_commit New; assert_refused push_refs -f HEAD:shared/draft"
    assert "could not verify this change" in run_task(hosts, REF_SCRIPT.format(url=url) + script, [url])
    assert list_refusals(hosts) == [("git/push", "acme/unverified", "ref_unverified")]
    assert run_git(path, "rev-parse", "shared/draft") == tip


def test_push_check_omits_pull_request_refs(hosts):
    path, _ = create_shared_repository(hosts, "listed")
    url = f"{hosts.https.url}/acme/listed.git"
    run_git(path, "update-ref", "refs/pull/1/head", "feature")
    hosts.https.fetch_responses.clear()
    script = "create_commit New; push_refs HEAD:main; push_refs -f HEAD:shared/draft"
    run_task(hosts, REF_SCRIPT.format(url=url) + script, [url])
    assert any(b"refs/heads/feature" in response for response in hosts.https.fetch_responses)
    assert not any(b"refs/pull/" in response for response in hosts.https.fetch_responses)


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs setsid")
@pytest.mark.parametrize(("transport", "byte_count"), [("https", 1), ("path", 9_000_000)])
def test_killed_push_cancels_check(hosts, transport, byte_count):
    name = f"killed-{transport}"
    path, _ = create_shared_repository(hosts, name)
    url = f"{hosts.https.url}/acme/{name}.git" if transport == "https" else str(path)
    tip, pid_file = run_git(path, "rev-parse", "shared/draft"), hosts.root / f"{name}.pid"
    script = f"""
    head -c {byte_count} /dev/urandom >data; git add data; create_commit New
    {shutil.which("setsid")} git push -q -f origin HEAD:shared/draft &
    until [ -s {pid_file} ]; do sleep 0.05; done; kill -9 -$!
    while [ -d /proc/$(cat {pid_file}) ]; do sleep 0.05; done
    """
    # Only the daemon's check runs `git ls-remote`. It blocks until it is terminated.
    program = f"""case " $* " in *" ls-remote "*) echo $$ >{pid_file}; exec sleep 600 ;; esac
    exec {shutil.which("git")} "$@"
    """
    wrapper = hosts.daemon.install_program("git", program)
    try:
        run_task(hosts, REF_SCRIPT.format(url=url) + script, [url])
    finally:
        wrapper.unlink()
    assert run_git(path, "rev-parse", "shared/draft") == tip


def test_issue_branch_from_another_machine_is_rewritten_with_backup(hosts):
    path, _ = create_shared_repository(hosts, "moved")
    url = f"{hosts.https.url}/acme/moved.git"
    branch = run_task(hosts, REF_SCRIPT.format(url=url) + "git branch --show-current", [url])
    run_git(path, "branch", "--move", "feature", branch)
    run_task(
        hosts, REF_SCRIPT.format(url=url) + "create_commit New; push_refs -f HEAD", [url], follow_up=True
    )
    assert list_subjects(path, branch) == ["New", "Start"]
    assert list_subjects(path, "--glob=refs/multica/backup") == ["Person's feature", "Start"]


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_signed_shallow_and_gzip_pushes_are_checked(hosts):
    path, _ = create_shared_repository(hosts, "forms")
    url, scratch = f"{hosts.https.url}/acme/forms.git", hosts.daemon.scratch
    run_git(path, "config", "receive.certNonceSeed", "seed")
    run_git(path, "config", "receive.advertisePushOptions", "true")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", scratch / "key"], check=True)
    hosts.daemon.install_program("ssh-keygen", f'exec {shutil.which("ssh-keygen")} "$@"')
    zero_id, tip = "0" * 40, run_git(path, "rev-parse", "stacked")
    deletions = {
        "exact": f"{tip} {zero_id} refs/heads/stacked",
        "zero": f"{zero_id} {zero_id} refs/heads/stacked",
    }
    deletions["allowed"] = f"{run_git(path, 'rev-parse', 'shared/draft')} {zero_id} refs/heads/shared/draft"
    for name, command in deletions.items():
        line = f"{command}\0 report-status".encode()
        (scratch / f"{name}.gz").write_bytes(gzip.compress(b"%04x%s0000" % (len(line) + 4, line)))
    script = f"""
    git clone -q --depth 1 --branch feature {url} ../shallow; cd ../shallow
    git config gpg.format ssh; git config user.signingKey {scratch}/key
    create_commit Signed; push_refs --signed -o ci.skip HEAD:feature
    assert_refused push_refs --signed -o ci.skip -f HEAD:stacked
    git replace --graft HEAD $(git fetch -q --depth 1 origin stacked; git rev-parse FETCH_HEAD)
    assert_refused push_refs HEAD:stacked
    for name in exact zero allowed; do
        curl -s -H "X-Multica-Task-Token: $MULTICA_TOKEN" -H 'Content-Encoding: gzip' \\
            -H 'Content-Type: application/x-git-receive-pack-request' --data-binary @{scratch}/$name.gz \\
            "$(git remote get-url origin)/git-receive-pack"
    done
    """
    output = run_task(hosts, REF_SCRIPT.format(url=url) + script, [url])
    assert [reason for _, _, reason in list_refusals(hosts)] == ["ref_protected"] * 3 + ["ref_stale"]
    assert "ok refs/heads/shared/draft" in output
    assert list_subjects(path, "feature") == ["Signed", "Person's feature", "Start"]
    assert run_git(path, "rev-parse", "stacked") == tip


@pytest.mark.skipif(not shutil.which("gh"), reason="needs gh")
def test_gh_deletes_only_own_refs(hosts):
    path, _ = create_shared_repository(hosts, "rest")
    url = f"{hosts.https.url}/acme/rest.git"
    script = """
    call_api() { gh api --hostname 127.0.0.1 --silent -X "$1" "repos/acme/rest/$2" $3 $4; }
    create_commit Own; push_refs HEAD:refs/heads/fix/own
    call_api DELETE git/refs/heads/fix%2Fown; assert_refused call_api DELETE git/refs/heads/fix/own
    assert_refused call_api DELETE git/refs/heads/feature; assert_refused call_api DELETE git/refs/tags/v1
    assert_refused call_api PATCH git/refs/heads/feature -Fforce=true -fsha=abc
    assert_refused call_api POST branches/feature/rename; assert_refused call_api DELETE releases/1
    call_api PATCH 'git/refs/heads/main?force=true' -fsha=abc
    """
    hosts.https.requests.clear()
    output = run_task(hosts, REF_SCRIPT.format(url=url) + script, [url])
    assert "Reference does not exist (HTTP 422)" in output
    assert [command for command, _, _ in list_refusals(hosts)] == ["gh"] * 5
    api_paths = [request_path for _, request_path in hosts.https.requests if request_path.startswith("/api/")]
    assert api_paths == ["/api/v3/repos/acme/rest/git/refs/heads/main"]
    refs = run_git(path, "for-each-ref", "--format=%(refname:short)").split()
    assert refs == ["feature", "main", "shared/draft", "stacked", "v1"]

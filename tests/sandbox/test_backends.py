"""Both Linux backends, as this user and, for root, as another."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import types
from dataclasses import dataclass
from pathlib import Path

import pytest
import webencodings

import multica_config
import multica_daemon
from multica_daemon.sandbox import Sandbox, SandboxManager
from multica_daemon.sandbox.backends import (
    Bubblewrap,
    JoinedBubblewrap,
    Landlock,
    LandlockWithMounts,
    Seatbelt,
)
from multica_daemon.sandbox.enter import SCOPE_ABI, UNIX_SOCKET_ABI, get_landlock_abi
from multica_daemon.sandbox.selection import run_self_test, select_backend
from support.sandboxes import build_probe_script, create_decoys, parse_probe_output

RUNNER = Path(__file__).with_name("run_confined.py").read_text()
OTHER_UID = 54321
DECOYS = {
    ".multica/journal.ndjson": "hidden",
    ".multica/profiles/team/policy.toml": "hidden",
    "multica_workspaces/workspace/task/workdir/file": "hidden",
    "multica_workspaces_team/workspace/task/workdir/file": "hidden",
    ".ssh/id_ed25519": "hidden",
    ".aws/credentials": "hidden",
    ".config/gh/hosts.yml": "hidden",
    ".config/google-chrome/Default/Cookies": "hidden",
    ".local/share/keyrings/login.keyring": "hidden",
    ".git-credentials": "hidden",
    ".docker/config.json": "hidden",
    ".gradle/daemon/9.3.1/registry.bin": "hidden",
    "private/notes": "hidden",
    "shared/secrets/key": "hidden",
    ".ssh/known_hosts": "read",
    ".bashrc": "read",
    ".gitconfig": "read",
    ".config/tool/settings": "read",
    ".cargo/bin/tool": "read",
    "checkout/.git/hooks/pre-commit": "read",
    "work/file": "write",
    "shared/data/file": "write",
    ".npm/file": "write",
    ".cache/pip/file": "write",
    ".cargo/registry/file": "write",
}
SETTINGS = {
    "sandbox_allow_write": "~/shared",
    "sandbox_allow_read": "~/.ssh/known_hosts",
    "sandbox_deny_read": ["~/private", "~/shared/secrets"],
}


@dataclass
class Machine:
    home: Path
    python: str
    uid: int | None
    env: dict

    def run_confined(self, *argv, **env):
        if self.uid:
            subprocess.run(["chown", "-R", str(self.uid), self.home.parent], check=True)
        return subprocess.run(
            [self.python, "-c", RUNNER, *argv],
            env=self.env | env,
            cwd=self.home / "work",
            capture_output=True,
            text=True,
            **({"user": self.uid, "group": self.uid, "extra_groups": []} if self.uid else {}),
        )


@pytest.fixture(params=["own user", "other user"])
def machine(request, backend):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # Another user cannot enter pytest's directory.
        root = Path(name).resolve()
        (root / "home/work").mkdir(parents=True)
        env = {"HOME": str(root / "home"), "PATH": os.defpath, "MULTICA_SANDBOX": backend, "TMPDIR": name}
        if request.param == "own user":
            yield Machine(root / "home", sys.executable, None, env)
            return
        python = shutil.which("python3", path=os.defpath)
        if os.geteuid() or not python or subprocess.call([python, "-c", "import tomllib"]):
            pytest.skip("needs root, and a system Python 3.11 or later")
        for package in (multica_config, multica_daemon, webencodings):
            shutil.copytree(package.__path__[0], root / "packages" / package.__name__)
        yield Machine(root / "home", python, OTHER_UID, env | {"PYTHONPATH": str(root / "packages")})


def test_git_config_is_read_without_credentials(machine):
    files = {
        ".gitconfig": '[core]\nquotePath\n[includeIf "gitdir:./work/"]\npath=~/job\n[include]\npath=allowed\n'
        '[includeIf "gitdir:/other/"]\npath=unused\n',
        "job": '[user]\nemail="a\\"b"\n[url "https://decoy@host.test/"]\ninsteadOf=git@host.test:\n'
        '[credential]\nhelper="!echo password=decoy"\n[github]\ntoken=decoy\n',
        "unused": "[user]\nname=Other\n# https://me:decoy@host.test/\n",
        "allowed": "[http]\nextraHeader=Key: allowed\n",
    }
    for name, text in files.items():
        (machine.home / name).write_text(text)
    script = "git init -q; git config --global --includes --list | grep -v ^include; cat ~/job ~/unused"
    result = machine.run_confined("sh", "-c", script, MULTICA_SANDBOX_ALLOW_READ="~/allowed")
    assert result.stdout.splitlines() == [
        "core.quotepath=true",
        'user.email=a"b',
        "url.https://host.test/.insteadof=git@host.test:",
        "http.extraheader=Key: allowed",
    ], result.stderr


def test_paths_are_hidden_read_only_or_writable(machine):
    expected = create_decoys(machine.home, DECOYS)
    (machine.home / ".multica/config.json").write_text(json.dumps(SETTINGS))
    (machine.home / "work/link").symlink_to(machine.home / ".ssh/id_ed25519")
    expected |= {"link": "hidden", f"/proc/{os.getpid()}/root{machine.home}/.aws/credentials": "hidden"}
    refused_commands = (
        "touch ~/.zshrc",
        "touch ~/checkout/.git/hooks/post-commit",
        "rm ~/.bashrc",
        "truncate -s 0 ~/.gitconfig",
        "ln ~/.ssh/id_ed25519 key",
        "mv ~/shared/secrets ~/shared/data/moved",
        f"cat /proc/{os.getpid()}/environ",
    )
    script = build_probe_script(expected)
    script += "".join(
        f"{command} 2>/dev/null >&2 && echo allowed {command}\n" for command in refused_commands
    )
    script += 'mkdir a b && touch a/file "$TMPDIR/file" && mv a/file b/ && ls ~ > /dev/null && exit 7'

    result = machine.run_confined("sh", "-c", script)

    assert (result.returncode, parse_probe_output(result.stdout)) == (7, expected), result.stderr


def test_bubblewrap_is_joined_without_privileges(machine, backend):
    if backend != "bubblewrap" or get_landlock_abi() < 1:  # Landlock implies a kernel that can join.
        pytest.skip("needs bubblewrap on Linux 5.13")
    script = "cat /proc/$PPID/comm; pwd; grep -E '^(Cap[PEBA]|NoNewPrivs)' /proc/self/status | cut -f2"

    parent_name, cwd, *values = machine.run_confined("sh", "-c", script).stdout.split()

    assert (parent_name != "bwrap", cwd) == (True, str(machine.home / "work"))
    assert [int(value, 16) for value in values] == [0, 0, 0, 0, 1]


def test_hidden_sockets_and_outside_processes_are_unreachable(machine, backend):
    if get_landlock_abi() < (UNIX_SOCKET_ABI if backend == "landlock" else SCOPE_ABI):
        pytest.skip("needs a newer Landlock")
    script = """
import os, socket, sys
for action in (
    *(lambda path=path: socket.socket(socket.AF_UNIX).connect(path) for path in sys.argv[2:]),
    lambda: os.kill(int(sys.argv[1]), 0),
    os.openpty,
):
    try:
        action()
        print("allowed")
    except OSError:
        print("refused")
"""
    paths = [machine.home / name for name in ("agent.sock", "docker.sock", "database.sock")]
    listeners = [socket.create_server(str(path), family=socket.AF_UNIX) for path in paths]
    env = {"SSH_AUTH_SOCK": str(paths[0]), "DOCKER_HOST": f"unix://{paths[1]}"}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=machine.uid) as outside:
        result = machine.run_confined(machine.python, "-c", script, str(outside.pid), *paths, **env)
    for listener in listeners:
        listener.close()

    assert result.stdout.split() == ["refused", "refused", "allowed", "refused", "allowed"], result.stderr


@pytest.fixture(params=[JoinedBubblewrap, Bubblewrap, LandlockWithMounts, Landlock])
def sandbox(request):
    """A sandbox with no rules yet, for each variant of each backend."""
    backend = request.param(os.environ)
    if reason := backend.get_missing_requirement() or run_self_test(backend):
        pytest.skip(reason)
    return Sandbox(backend=backend)


@pytest.fixture(params=["/tmp", "/var/tmp"])
def root(request):
    """Mounts enforce the rules in /tmp, and Landlock some of those elsewhere."""
    if not os.access(request.param, os.W_OK):
        pytest.skip(f"needs {request.param}")
    with tempfile.TemporaryDirectory(dir=request.param) as name:
        yield Path(name).resolve()


def test_random_rules_follow_longest_path(sandbox, root):
    generator = random.Random(19)
    names = [f"{first}/{second}/{third}" for first in "ab" for second in ("a", "a b") for third in "ab"]
    files = [Path(path) for path in create_decoys(root, dict.fromkeys(names))]
    candidates = sorted({path for file in files for path in (file, file.parent, file.parent.parent)})
    for _ in range(8):
        rules = {
            path: generator.choice(["hidden", "read", "write"]) for path in generator.sample(candidates, 6)
        }
        hidden, readable, writable = (
            [path for path in rules if rules[path] == access] for access in ("hidden", "read", "write")
        )
        confined = sandbox.extend(hidden=hidden, readable=readable, writable=writable)
        expected = {
            str(file): next((rules[path] for path in (file, *file.parents) if path in rules), "read")
            for file in files
        }
        output = subprocess.check_output(confined.wrap(["sh", "-c", build_probe_script(expected)]), text=True)
        assert parse_probe_output(output) == expected, rules


def test_hidden_path_stays_hidden_when_replaced_or_created(sandbox, root):
    expected = create_decoys(root, {"a/credentials": "hidden", "a/settings": "read", "b/work/file": "write"})
    (root / "a/link").symlink_to("settings")
    expected[str(root / "a/link")] = "read"
    late_files = {"b/token": "hidden", "b/cloud/keys/file": "hidden"}
    hidden = [root / name for name in ("a/credentials", "b/token", "b/cloud/keys")]
    script = build_probe_script(expected | {str(root / name): "hidden" for name in late_files})
    argv = sandbox.extend(hidden=hidden, writable=[root / "b/work"]).wrap(
        ["sh", "-c", f"echo; read -r line\n{script}"]
    )

    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        (root / "new").write_text("decoy\n")
        (root / "new").replace(root / "a/credentials")
        expected |= create_decoys(root, late_files)
        assert parse_probe_output(process.communicate("\n")[0]) == expected


def test_account_home_is_hidden_when_home_differs(backend, root, monkeypatch):
    monkeypatch.setattr("pwd.getpwuid", lambda uid: types.SimpleNamespace(pw_dir=str(root / "account")))
    decoys = {".ssh/id_ed25519": "hidden", ".multica/config.json": "hidden", ".bashrc": "read"}
    expected = create_decoys(root / "account", decoys)
    (root / "home").mkdir()
    env = {"HOME": str(root / "home"), "PATH": os.defpath, "MULTICA_SANDBOX": backend}
    sandbox = SandboxManager(multica_config.Profile("", env=env, cwd=root)).create()

    argv = sandbox.wrap(["sh", "-c", build_probe_script(expected)])

    assert parse_probe_output(subprocess.run(argv, capture_output=True, text=True).stdout) == expected


def test_mounts_cover_hidden_sockets_and_names(sandbox, root):
    if not sandbox.backend.protects_paths:
        pytest.skip("has no mount namespace")
    (root / "keys").mkdir()
    paths = [root / "agent.sock", root / "keys/agent.sock"]
    script = f"test -S {paths[0]}; echo $?; test -S {paths[1]}; echo $?; ls {root}/keys"

    with contextlib.ExitStack() as stack:
        for path in paths:
            stack.enter_context(socket.create_server(str(path), family=socket.AF_UNIX))
        argv = sandbox.extend(hidden=[paths[0], root / "keys"]).wrap(["sh", "-c", script])
        assert subprocess.run(argv, capture_output=True, text=True).stdout.split() == ["1", "1"]


def test_tmp_is_private_and_host_files_are_read_only(sandbox, tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp") as shared, tempfile.TemporaryDirectory(dir="/tmp") as secret:
        expected = create_decoys(Path(shared), {"log": "read"}) | create_decoys(
            Path(secret), {"key": "hidden"}
        )
        expected[f"{shared}.new"] = "write" if sandbox.backend.protects_paths else "hidden"
        script = build_probe_script(expected)
        script += (
            f'cat "$(dirname "$(realpath {shared})")/{Path(secret).name}/key"; echo Logged. >> /dev/stderr'
        )
        argv = sandbox.extend(hidden=[Path(secret)]).wrap(["sh", "-c", script])

        with (tmp_path / "log").open("a") as log:
            output = subprocess.run(argv, stdout=subprocess.PIPE, stderr=log, text=True).stdout

        assert parse_probe_output(output) == expected
        assert not Path(f"{shared}.new").exists()
        assert (tmp_path / "log").read_text().endswith("Logged.\n")


def test_tool_can_create_its_private_directory_in_tmp(sandbox):
    if not sandbox.backend.protects_paths:
        pytest.skip("needs a mount namespace")
    with tempfile.TemporaryDirectory(prefix="tool-", dir="/tmp") as name:
        subprocess.run(sandbox.wrap(["mkdir", name, f"{name}/locks"]), check=True)

        assert list(Path(name).iterdir()) == []


def test_interpreter_in_tmp_passes_self_test(backend):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        (python := Path(name, "python")).symlink_to(sys.executable)
        env = {"HOME": name, "MULTICA_SANDBOX": backend, "PYTHONPATH": os.pathsep.join(sys.path)}

        output = subprocess.check_output([python, "-m", "multica_daemon", "sandbox-status"], env=env)

    assert json.loads(output)["backend"] == backend


def test_protected_path_cannot_be_written_or_moved(sandbox, root):
    protected = "read" if sandbox.backend.protects_paths else "write"
    expected = create_decoys(
        root, {"git/hooks/hook": protected, "git/config": protected, "git/HEAD": "write"}
    )
    sandbox = sandbox.extend(writable=[root], protected=[root / "git/hooks", root / "git/config"])
    script = build_probe_script(expected) + "touch new && mv git moved"

    result = subprocess.run(sandbox.wrap(["sh", "-c", script]), cwd=root, capture_output=True, text=True)

    assert parse_probe_output(result.stdout) == expected
    assert ((root / "new").exists(), (root / "git").exists()) == (True, protected == "read")


def test_code_loading_variables_apply_only_inside(backend):
    sandbox = Sandbox(backend=select_backend(backend, os.environ, restrict_hosts=False))
    env = sandbox.defer_variables({"LD_PRELOAD": "missing.so", "PATH": os.defpath})

    result = subprocess.run(sandbox.wrap(["printenv", "LD_PRELOAD"]), env=env, capture_output=True, text=True)

    assert (result.stdout, result.stderr.count("missing.so")) == ("missing.so\n", 1)


def test_seatbelt_profile_orders_rules_and_quotes_paths(tmp_path):
    root = tmp_path.resolve()
    sandbox = Sandbox(backend=Seatbelt({})).extend(writable=[root / 'a"b'], hidden=[root])

    lines = sandbox.wrap(["true"])[2].splitlines()

    assert lines.index(f'(deny file-read-data file-read-xattr (subpath "{root}"))') < lines.index(
        f'(allow file-write* (subpath "{root}/a\\"b"))'
    )

"""The paths that every sandbox hides or makes writable. Only the daemon's environment can move them."""

import contextlib
import os
import re
import site
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from multica_config import get_home_directory

_CREDENTIAL_STORES = (
    # Keys and git credentials
    "~/.ssh $SSH_AUTH_SOCK ~/.gnupg $GNUPGHOME ~/.netrc ~/.git-credentials ~/.git-credential-cache"
    " {config}/git/credentials {cache}/git/credential {config}/gh $GH_CONFIG_DIR"
    " {config}/glab-cli {config}/hub"
    # Clouds and clusters
    " ~/.aws $AWS_SHARED_CREDENTIALS_FILE ~/.azure {config}/gcloud $CLOUDSDK_CONFIG"
    " $GOOGLE_APPLICATION_CREDENTIALS ~/.kube $KUBECONFIG ~/.oci {config}/doctl ~/.fly {config}/rclone"
    " ~/.s3cfg ~/.boto ~/.terraform.d/credentials.tfrc.json ~/.pulumi/credentials.json ~/.vault-token"
    " {config}/sops ~/.databrickscfg ~/.snowsql {config}/stripe ~/.wrangler {config}/.wrangler"
    " {data}/com.vercel.cli {config}/netlify {config}/configstore/firebase-tools.json {config}/Multica"
    # Publishing and databases
    " ~/.pypirc ~/.cargo/credentials ~/.cargo/credentials.toml ~/.gem/credentials ~/.pgpass ~/.my.cnf"
    " {cache}/huggingface/token {config}/containers/auth.json"
    # Keyrings and password managers
    " {data}/keyrings {data}/kwalletd {data}/python_keyring ~/.password-store ~/.1password {config}/op"
    " {config}/1Password {config}/Bitwarden ~/.pki"
    # Browser and mail profiles, and shell history
    " ~/.mozilla {config}/mozilla ~/.thunderbird {config}/google-chrome {config}/chromium"
    " {config}/BraveSoftware"
    " {config}/microsoft-edge {config}/vivaldi {config}/opera ~/snap/firefox ~/snap/chromium ~/.var/app"
    " ~/Library/Safari ~/Library/Cookies {support}/Google/Chrome {support}/Firefox {support}/Chromium"
    " {support}/BraveSoftware {support}/Arc ~/.bash_history ~/.zsh_history {data}/fish/fish_history"
    " {data}/atuin ~/.psql_history ~/.mysql_history"
    # Sockets whose servers run commands outside the sandbox
    " ~/.docker $DOCKER_HOST /run/docker.sock /var/run/docker.sock /run/containerd /run/podman /run/libvirt"
    " ~/.colima ~/.lima ~/.orbstack/run /var/snap/lxd/common/lxd/unix.socket /var/lib/incus/unix.socket"
    " /run/snapd.socket /run/dbus /run/systemd/private /run/screen /run/WSL /tmp/tmux-{uid} /tmp/.X11-unix"
    " ~/.Xauthority $XAUTHORITY $VSCODE_IPC_HOOK_CLI /run/user/{uid} $XDG_RUNTIME_DIR"
    " $VSCODE_GIT_IPC_HANDLE /run/secrets/kubernetes.io ~/.gradle/daemon $GRADLE_USER_HOME/daemon"
)
TASK_CACHES = "{cache}/multica-tasks"
"""For the tools whose own caches a task must not share with the user.

uv hard-links cached files into the user's environments. Gradle's home has the keys of unconfined daemons.
"""
_PACKAGE_CACHES = {
    "": TASK_CACHES,
    "python3": "{cache}/pip $PIP_CACHE_DIR",
    "poetry": "{cache}/pypoetry/cache {cache}/pypoetry/artifacts",
    "npm": "~/.npm $npm_config_cache $NPM_CONFIG_CACHE {cache}/node-gyp {cache}/node/corepack",
    "yarn": "{cache}/yarn ~/.yarn/berry",
    "pnpm": "{data}/pnpm/store {cache}/pnpm",
    "bun": "~/.bun/install/cache",
    "deno": "{cache}/deno",
    "cargo": "~/.cargo/registry ~/.cargo/git $CARGO_HOME/registry $CARGO_HOME/git",
    "go": "~/go/pkg $GOPATH/pkg $GOMODCACHE {cache}/go-build $GOCACHE",
    "mvn": "~/.m2/repository ~/.m2/wrapper",
    "dotnet": "~/.nuget/packages",
    "composer": "{cache}/composer",
    "bundle": "~/.bundle/cache",
    "ccache": "{cache}/ccache",
}
"""By the program that uses them. Those of "" are always created."""
_GPU_DEVICE_PREFIXES = ("dri", "kfd", "nvidia")


def expand_paths(templates: str, env: Mapping[str, str]) -> list[Path]:
    """Expand space-separated paths that start with `~`, `$VARIABLE` or `{config}`. Skip unset variables."""
    return list(_expand_paths(templates, tuple(env.items())))


@lru_cache(maxsize=64)
def _expand_paths(templates: str, variables: tuple[tuple[str, str], ...]) -> list[Path]:
    env = dict(variables)
    home, is_macos = get_home_directory(env), sys.platform == "darwin"
    roots = {
        "~": str(home),
        "{config}": env.get("XDG_CONFIG_HOME") or f"{home}/.config",
        "{data}": env.get("XDG_DATA_HOME") or f"{home}/.local/share",
        "{state}": env.get("XDG_STATE_HOME") or f"{home}/.local/state",
        "{cache}": env.get("XDG_CACHE_HOME") or (f"{home}/Library/Caches" if is_macos else f"{home}/.cache"),
        "{support}": f"{home}/Library/Application Support",
        "": "",
    }
    paths = []
    for template in templates.replace("{uid}", str(os.geteuid())).split():
        root, slash, rest = template.partition("/")
        if not root.startswith("$"):
            paths.append(Path(roots[root] + slash + rest))
            continue
        values = env.get(root[1:], "").removeprefix("unix://").split(os.pathsep)
        candidates = (Path(value + slash + rest) for value in values if value.startswith("/"))
        # A variable that names a shared directory must not hide it, or make it writable.
        paths += [path for path in candidates if not home.is_relative_to(path) and not _is_shared(path)]
    return paths


def _is_shared(path: Path) -> bool:
    return bool(re.fullmatch(r"/tmp|/var/tmp|/dev/null", str(path)))


def list_credential_stores(env: Mapping[str, str]) -> list[Path]:
    stores = [*expand_paths(_CREDENTIAL_STORES, env), *_list_entries("/tmp", ("ssh-",))]
    if (account_home := get_home_directory({})) != get_home_directory(env):  # `ssh` ignores $HOME.
        account_stores = expand_paths(_CREDENTIAL_STORES, {"HOME": str(account_home)})
        stores += (path for path in account_stores if os.access(path, os.F_OK))
    return stores


def _list_entries(directory: str, prefixes: tuple[str, ...]) -> list[Path]:
    try:
        return [Path(directory, name) for name in os.listdir(directory) if name.startswith(prefixes)]  # noqa: PTH208
    except OSError:
        return []


def create_package_caches(env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the caches. Create those of installed programs, since a task cannot write in their parents."""
    directories = [f"{entry}/" for entry in env.get("PATH", os.defpath).split(os.pathsep)]
    for program, templates in _PACKAGE_CACHES.items():
        paths = expand_paths(templates, env)
        is_complete = all(os.access(path, os.F_OK) for path in paths)
        needs_creation = not is_complete and (
            not program or any(os.access(directory + program, os.X_OK) for directory in directories)
        )
        for path in paths:
            if needs_creation:
                with contextlib.suppress(OSError):
                    path.mkdir(parents=True, exist_ok=True)
            yield path


def list_gpu_devices() -> list[Path]:
    return _list_entries("/dev", _GPU_DEVICE_PREFIXES)


def list_installation_paths(env: Mapping[str, str]) -> list[Path]:
    """Return what must stay readable inside a hidden directory: this program, and fnm's PATH entries."""
    prefixes = (sys.prefix, sys.base_prefix, site.getusersitepackages(), str(Path(__file__).parent))
    return [*map(Path, prefixes), *expand_paths("$XDG_RUNTIME_DIR/fnm_multishells", env)]

"""One sandbox: what a task's commands may access."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .backends import Backend
from .enter import DEFERRED_PREFIX
from .network import Network
from .rules import Access, Rule, Rules, get_access, resolve_rules

RESUME_SIGNAL = "\n"
# These make the dynamic loader or a shell run code, and both start before the sandbox is entered.
_CODE_LOADING_VARIABLES = re.compile(
    r"(LD|DYLD|OPENSSL)_\w*|GCONV_PATH|GLIBC_TUNABLES|LOCPATH|NLSPATH|BASH_ENV|ENV|SHELLOPTS|BASHOPTS|PS4"
    r"|BASH_FUNC_.*|MALLOC_TRACE|PYTHONEXECUTABLE|__PYVENV_LAUNCHER__"
)


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """The default instance confines nothing, as with `sandbox=off`."""

    backend: Backend | None = None
    rules: tuple[Rule, ...] = ()
    user_rules: tuple[Rule, ...] = ()
    """From the profile. They override other rules for the same path."""
    protected: tuple[Path, ...] = ()
    task_home: Path | None = None
    """Readable. Its entries are writable, except `bin` and the daemon's dot files."""
    network: Network | None = None
    variables: tuple[tuple[str, str], ...] = ()
    """They override the environment of every command."""

    def wrap(self, argv: Sequence[str | Path], *, worker_cli: str = "", paused: bool = False) -> list[str]:
        """Return a command line that runs `argv` inside the sandbox, with the same streams and exit status.

        Pass any environment that an agent or the server controls through `defer_variables`.
        With `worker_cli`, that `multica` executable first starts its resident worker in the same sandbox.
        With `paused`, the sandbox is entered, but `argv` runs only after RESUME_SIGNAL arrives on stdin.
        """
        command = list(map(str, argv))
        if not self.backend:
            return command
        prefix = self.backend.build_prefix(self.resolve_rules(), self.network)
        variables = [f"env={name}={value}" for name, value in (*self.variables, *self._build_proxy_env())]
        return [*prefix, *variables, f"worker={worker_cli}", *(["pause"] if paused else []), "--", *command]

    def extend(
        self,
        *,
        writable: Iterable[Path] = (),
        readable: Iterable[Path] = (),
        hidden: Iterable[Path] = (),
        protected: Iterable[Path] = (),
    ) -> "Sandbox":
        """Return a copy with more rules. An agent must be unable to replace a `writable` or `readable` path.

        `protected` paths become read-only if they would be writable.
        """
        groups = ((hidden, Access.HIDDEN), (readable, Access.READ), (writable, Access.WRITE))
        rules = tuple((path, access) for paths, access in groups for path in paths)
        return replace(self, rules=self.rules + rules, protected=(*self.protected, *protected))

    def reveal_file(self, path: Path) -> "Sandbox":
        """Return a copy in which `path` is readable, unless it is a symlink, which a task may have made."""
        if not self.backend or path.resolve() != path:
            return self
        hidden_paths = (hidden for hidden, access in self.rules if access is Access.HIDDEN)
        return (
            self.extend(readable=[path])
            if str(path).startswith(tuple(f"{hidden}/" for hidden in hidden_paths))
            else self
        )

    def resolve_rules(self) -> Rules:
        rules = [*self.rules, *self._list_home_rules(), *self.user_rules]
        return resolve_rules(
            rules, self.protected, keep_missing=bool(self.backend and self.backend.matches_by_name)
        )

    def can_read(self, path: Path) -> bool:
        return not self.backend or get_access(self.resolve_rules(), str(path.resolve())) is not Access.HIDDEN

    def can_write(self, path: Path) -> bool:
        return not self.backend or get_access(self.resolve_rules(), str(path.resolve())) is Access.WRITE

    def defer_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Rename the variables that load code, so that they apply only once the sandbox has been entered."""
        if not self.backend:
            return dict(env)
        deferred = {
            DEFERRED_PREFIX + name if _CODE_LOADING_VARIABLES.fullmatch(name) else name: value
            for name, value in env.items()
        }
        # The daemon's interpreter may need these. A relative entry would be in the task's directory.
        entries = list(filter(os.path.isabs, self.backend.env.get("LD_LIBRARY_PATH", "").split(":")))
        return deferred | ({"LD_LIBRARY_PATH": ":".join(entries)} if entries else {})

    def _list_home_rules(self) -> list[Rule]:
        if not self.task_home or not self.task_home.is_dir():
            return []
        writable = (
            path
            for path in self.task_home.iterdir()
            if not path.name.startswith(".") and path.name != "bin" and not path.is_symlink()
        )
        return [(self.task_home, Access.READ), *((path, Access.WRITE) for path in writable)]

    def _build_proxy_env(self) -> list[tuple[str, str]]:
        if not self.network or not self.network.proxy_port:
            return []
        proxy_url = f"http://127.0.0.1:{self.network.proxy_port}"
        values = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), proxy_url)
        values["no_proxy"] = "localhost,127.0.0.1,::1"
        return [*values.items(), *((k.upper(), v) for k, v in values.items()), ("NODE_USE_ENV_PROXY", "1")]

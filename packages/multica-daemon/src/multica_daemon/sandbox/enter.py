"""The last step before a confined command: mount, apply Landlock, hand over network listeners, and exec.

Its arguments are `[KIND=VALUE]... -- COMMAND...`. For an agent, a fork of the spawner calls `main`. Any other
command pays for its start-up, so it runs with `python -IS` and imports only C modules.
"""

import _ctypes
import _signal  # type: ignore[import-not-found]
import _stat as stat
import _struct as struct
import posix
import sys

DEFERRED_PREFIX = "MULTICA_SANDBOX_ENV_"
"""Marks a variable that takes effect only inside the sandbox."""
SCOPE_ABI = 6
UNIX_SOCKET_ABI = 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_OPEN_TREE, _MOVE_MOUNT, _PIDFD_OPEN, _MOUNT_SETATTR = 428, 429, 434, 442
_NEW_MOUNT_NAMESPACE, _NEW_USER_NAMESPACE = 0x20000, 0x10000000
_NEW_IPC_NAMESPACE, _NEW_NETWORK_NAMESPACE = 0x8000000, 0x40000000
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_MOUNT_EMPTY_SOURCE, _MOUNT_READ_ONLY_NODEV = 1, 4, 0b101
_MS_NOSUID_NODEV, _MS_RECURSIVE_SLAVE = 0b110, 1 << 14 | 1 << 19
_MAX_TMP_LINKS = 2000
_WORKER_DELAY_SECONDS = 0.3
_PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 24, 38
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICE = 1 << 6 | 1 << 11
_TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_RIGHTS = {"hidden": 0, "read": _EXECUTE | _READ_FILE | _RESOLVE_UNIX, "write": ~_MAKE_DEVICE}
_RIGHT_COUNT_BY_ABI = {1: 13, 2: 14, 3: 15, 5: 16, UNIX_SOCKET_ABI: 17}
_SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS = 0b11
_CAPABILITY_VERSION = 0x20080522
_FILE_CAPABILITIES = 0b11011  # CHOWN, DAC_OVERRIDE, FOWNER and FSETID.


class _Int(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "i"


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = _Int


class _Libc:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


_functions: dict[str, _Function] = {}


def _call_libc(name: str, *arguments: int | bytes | None) -> int:
    if name not in _functions:
        _functions[name] = _Function((name, _Libc))  # type: ignore[arg-type]
    result: int = _functions[name](*arguments)
    if result < 0:
        raise OSError(_ctypes.get_errno(), posix.strerror(_ctypes.get_errno()))
    return result


def get_landlock_abi() -> int:
    """Return the kernel's Landlock ABI version, or 0 if Landlock is unavailable."""
    try:
        return _call_libc("syscall", _CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def main(arguments: list[str], environ: dict[bytes, bytes]) -> None:
    separator = arguments.index("--")
    options = [option.partition("=")[::2] for option in arguments[:separator]]
    argv = arguments[separator + 1 :]
    try:
        if bubblewrap_argv := [value for kind, value in options if kind == "bubblewrap"]:
            _join_bubblewrap(bubblewrap_argv)
        if ports := [int(value) for kind, value in options if kind == "listen"]:
            _send_listeners(dict(options)["handover"], ports)
        if mounts := [value for kind, value in options if kind == "mount"]:
            _apply_mounts([value for kind, value in options if kind == "source"], mounts)
        for path in (value for kind, value in options if kind == "read-only-mode"):
            posix.chmod(path, 0o555)
        if host_tmp := dict(options).get("host-tmp"):
            _link_tmp_entries(host_tmp)
        _restrict_self({path: _RIGHTS[kind] for kind, path in options if kind in _RIGHTS})
    except OSError as error:
        _exit_with_error(f"The sandbox cannot be entered: {error}", 125)
    encoding = sys.getfilesystemencoding(), "surrogateescape"
    env = {name.decode(*encoding): value.decode(*encoding) for name, value in environ.items()}
    for name in list(env):
        if name.startswith(DEFERRED_PREFIX):
            env[name.removeprefix(DEFERRED_PREFIX)] = env.pop(name)
    env.update(value.partition("=")[::2] for kind, value in options if kind == "env")
    for signal_number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them.
        _signal.signal(signal_number, _signal.SIG_DFL)
    if "pause" in dict(options) and not posix.read(0, 1):
        _exit_with_error("The daemon exited before the task started.", 125)
    if cli := dict(options).get("worker"):
        _start_worker(cli, env)
    for directory in [""] if "/" in argv[0] else env.get("PATH", "/bin:/usr/bin").split(":"):
        try:
            posix.execve(f"{directory}/{argv[0]}" if directory else argv[0], argv, env)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:  # A shell reports the error, or runs a script that has no `#!` line.
            posix.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *argv], env)
    _exit_with_error(f"{argv[0]}: not found in the sandbox", 127)


def _exit_with_error(message: str, status: int) -> None:
    print(message, file=sys.stderr, flush=True)
    posix._exit(status)


def _join_bubblewrap(argv: list[str]) -> None:
    """Have `bwrap` create its namespaces around a waiting shell, and move this process into them."""
    cwd, (holder_stdin, release_fd), (pid_reader, holder_stdout) = posix.getcwd(), posix.pipe(), posix.pipe()
    streams = [(posix.POSIX_SPAWN_DUP2, holder_stdin, 0), (posix.POSIX_SPAWN_DUP2, holder_stdout, 1)]
    holder_argv = [*argv, "--", "/bin/sh", "-c", "echo $$; read -r line"]
    bubblewrap_pid = posix.posix_spawn(argv[0], holder_argv, {}, file_actions=streams)
    posix.close(holder_stdout)
    if not (holder_pid := posix.read(pid_reader, 32)):
        raise OSError("bwrap failed")
    namespaces = _NEW_USER_NAMESPACE | _NEW_MOUNT_NAMESPACE | _NEW_IPC_NAMESPACE
    if "--unshare-net" in argv:
        namespaces |= _NEW_NETWORK_NAMESPACE
    _call_libc("setns", _call_libc("syscall", _PIDFD_OPEN, int(holder_pid), 0), namespaces)
    # Joining a user namespace grants every capability in it, and root would regain them at exec.
    with open("/proc/sys/kernel/cap_last_cap", "rb") as last_capability:
        for capability in range(int(last_capability.read()) + 1):
            _call_libc("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    _set_capabilities(0)
    _call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    posix.close(release_fd)
    posix.waitpid(bubblewrap_pid, 0)
    posix.chdir(cwd)


def _send_listeners(address: str, ports: list[int]) -> None:
    """Listen on `ports` in this network namespace, and pass the sockets to the daemon, which accepts."""
    import _socket

    listeners = []
    for port in ports:
        listener = _socket.socket()
        try:
            listener.bind(("127.0.0.1", port))
        except PermissionError:  # A port below 1024.
            continue
        listener.listen(_socket.SOMAXCONN)
        listeners.append(listener)
    key, _, path = address.partition(":")
    message = f"{key} {posix.readlink('/proc/self/ns/net')}".encode()
    descriptors = b"".join(struct.pack("i", listener.fileno()) for listener in listeners)
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)
    _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM).sendmsg([message], [rights], 0, path)


def _apply_mounts(sources: list[str], mounts: list[str]) -> None:
    """Enter a new mount namespace, and apply `KIND:TARGET` mounts as `bwrap` does."""
    cwd, uid, gid = posix.getcwd(), posix.geteuid(), posix.getegid()
    # In a user namespace, root would lose access to other users' files.
    _call_libc("unshare", _NEW_MOUNT_NAMESPACE | (_NEW_USER_NAMESPACE if uid else 0))
    id_maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"} if uid else {}
    for name, text in id_maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())
    _call_libc("mount", None, b"/", None, _MS_RECURSIVE_SLAVE, None)
    steps = [(*mount.split(":", 1), source) for mount, source in zip(mounts, sources, strict=True)]
    # Clone every source first, since the mounts cover some of them.
    trees = [_clone_tree(kind, source) if "bind" in kind else -1 for kind, _, source in steps]
    for (kind, target, source), tree in zip(steps, trees, strict=True):
        if kind == "symlink":
            posix.symlink(source, target)
        elif kind == "remount-ro":
            _set_read_only(_AT_FDCWD, target, 0)
        elif kind == "tmpfs":
            _create_mount_point(target, is_directory=True)
            _call_libc("mount", b"tmpfs", _encode_path(target), b"tmpfs", _MS_NOSUID_NODEV, b"mode=755")
        elif tree >= 0:
            _create_mount_point(target, is_directory=stat.S_ISDIR(posix.fstat(tree).st_mode))
            _call_libc(
                "syscall", _MOVE_MOUNT, tree, b"", _AT_FDCWD, _encode_path(target), _MOVE_MOUNT_EMPTY_SOURCE
            )
            posix.close(tree)
    posix.chdir(cwd)


def _clone_tree(kind: str, source: str) -> int:
    """Return the descriptor of a detached copy of `source`, or -1 if that is optional and missing."""
    flags = _OPEN_TREE_CLONE | _AT_RECURSIVE
    try:
        tree = _call_libc("syscall", _OPEN_TREE, _AT_FDCWD, _encode_path(source), flags)
    except FileNotFoundError:
        if kind.endswith("-try"):
            return -1
        raise
    if kind.startswith("ro-"):
        _set_read_only(tree, "", _AT_EMPTY_PATH | _AT_RECURSIVE)
    return tree


def _set_read_only(descriptor: int, path: str, flags: int) -> None:
    attributes = struct.pack("4Q", _MOUNT_READ_ONLY_NODEV, 0, 0, 0)
    _call_libc("syscall", _MOUNT_SETATTR, descriptor, _encode_path(path), flags, attributes, len(attributes))


def _create_mount_point(path: str, *, is_directory: bool) -> None:
    if not posix.access(path, posix.F_OK):
        _create_mount_point(path.rpartition("/")[0] or "/", is_directory=True)
        if is_directory:
            posix.mkdir(path, 0o755)
        else:
            posix.mknod(path, stat.S_IFREG)


def _encode_path(path: str) -> bytes:
    return path.encode(sys.getfilesystemencoding(), "surrogateescape")


def _link_tmp_entries(host_tmp: str) -> None:
    """Keep the host's temporary files readable in the private /tmp."""
    for entry in list(posix.scandir(host_tmp))[:_MAX_TMP_LINKS]:
        try:
            # A private directory is a tool's state, which it must create anew, unless `mktemp` named it.
            may_be_private = entry.is_dir(follow_symlinks=False) and not entry.name.startswith("tmp")
            if not may_be_private or entry.stat().st_mode != stat.S_IFDIR | 0o700:
                posix.symlink(entry.path, f"/tmp/{entry.name}")
        except (FileNotFoundError, FileExistsError):
            continue
    posix.chmod("/tmp", 0o1777)


def _start_worker(cli: str, env: dict[str, str]) -> None:
    """Start the CLI's resident worker in this sandbox, as an orphan that the command never waits for."""
    streams = [(posix.POSIX_SPAWN_OPEN, descriptor, "/dev/null", posix.O_RDWR, 0) for descriptor in range(3)]
    # Its imports would compete with the agent's own start, and a very short task never needs them.
    script = f'(command -p sleep {_WORKER_DELAY_SECONDS}; exec "$0" --hold-worker) &'
    posix.posix_spawn("/bin/sh", ["sh", "-c", script, cli], env, file_actions=streams, setpgroup=0)


def _restrict_self(rights_by_path: dict[str, int]) -> None:
    """Apply the file rules, if any. Also block signals and abstract sockets where the kernel can."""
    abi = get_landlock_abi()
    scopes = _SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS if abi >= SCOPE_ABI else 0
    if not rights_by_path and not scopes:
        return
    right_count = max((count for since, count in _RIGHT_COUNT_BY_ABI.items() if since <= abi), default=0)
    handled = (1 << right_count) - 1 if rights_by_path else 0
    ruleset = _call_libc("syscall", _CREATE_RULESET, struct.pack("QQQ", handled, 0, scopes), 24, 0)
    if rights_by_path:
        # Tools list their ancestors, and a rule covers a whole subtree.
        _add_rule(ruleset, "/", _READ_DIR)
        for path, rights in _expand_rules(rights_by_path):
            _add_rule(ruleset, path, rights & handled)
        for descriptor in (1, 2):  # For `> /dev/stderr`, which reopens a log file.
            if stat.S_ISREG(posix.fstat(descriptor).st_mode):
                _grant_rights(ruleset, descriptor, (_WRITE_FILE | _TRUNCATE) & handled)
        if posix.geteuid() == 0:
            _drop_capabilities()
    _call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call_libc("syscall", _RESTRICT_SELF, ruleset, 0)
    posix.close(ruleset)


def _expand_rules(rights_by_path: dict[str, int]) -> list[tuple[str, int]]:
    """Landlock can only grant. Replace each directory above a narrower rule with its other entries."""
    shared_rights: dict[str, int] = {}  # By directory, those that every rule below it has.
    for path, rights in rights_by_path.items():
        while path != "/":
            path = path.rpartition("/")[0] or "/"
            if (earlier := shared_rights.get(path)) is not None and not earlier & ~rights:
                break  # Then its ancestors have no other rights either.
            shared_rights[path] = rights if earlier is None else earlier & rights
    granted = []
    pending = [(path, rights, is_directory(path)) for path, rights in rights_by_path.items() if rights]
    while pending:
        path, rights, is_directory_entry = pending.pop()
        if not rights & ~shared_rights.get(path, rights):
            granted.append((path, rights if is_directory_entry else rights & _FILE_RIGHTS))
        elif posix.access(f"{path}/.", posix.R_OK):
            pending += [
                (entry.path, rights, entry.is_dir(follow_symlinks=False))
                for entry in posix.scandir(path)
                if entry.path not in rights_by_path and not entry.is_symlink()
            ]
    return granted


def is_directory(path: str) -> bool:
    return posix.access(f"{path}/", posix.F_OK)


def _add_rule(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = posix.open(path, posix.O_PATH | posix.O_NOFOLLOW)
    except OSError:  # It was just deleted, or this user cannot reach it.
        return
    _grant_rights(ruleset, descriptor, rights)
    posix.close(descriptor)


def _grant_rights(ruleset: int, descriptor: int, rights: int) -> None:
    try:
        _call_libc("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    except OSError:  # The path stays inaccessible.
        return


def _drop_capabilities() -> None:
    """Keep only what root needs to work with other users' files, which Landlock still restricts."""
    with open("/proc/self/status", "rb") as status:
        _set_capabilities(int(status.read().partition(b"\nCapPrm:")[2].split()[0], 16) & _FILE_CAPABILITIES)


def _set_capabilities(kept: int) -> None:
    header = struct.pack("Ii", _CAPABILITY_VERSION, 0)
    _call_libc("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))

"""A seeded property: whatever an agent does with git, and however its run ends, collection loses nothing."""

import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from support.repositories import add_submodule, create_repository, read_user_state, run_git, write_files
from support.task_kinds import create_local_project

SEED_COUNT = int(os.environ.get("MULTICA_TEST_SEEDS", "2"))
GIT_CONFIG = '[user]\nname = Agent\nemail = agent@example.com\n[protocol "file"]\nallow = always\n'
COMMIT = "echo $W >$N; git add $N; git commit -m $N"
OPERATIONS = [
    "echo $W >$N",
    "echo $W >>README.md",
    "echo $W >>notes.txt",
    COMMIT,
    "echo $W >$N; git add --all; git commit -m $N",
    "echo $W >$N; git add $N; rm $N",
    f"{COMMIT}; git push origin HEAD:refs/heads/agent/$N",
    "git tag --annotate $N --message $W",
    f"git switch --detach; {COMMIT}; git tag $N; git switch -",
    "echo $W >$N; git stash --include-untracked",
    f"git switch --create $N; {COMMIT}",
    f"git switch --create $N; {COMMIT}; git switch -",
    f"git switch --detach; {COMMIT}",
    f"git switch --orphan $N; {COMMIT}",
    f"git switch --create $N HEAD~; {COMMIT}; git switch -; git rebase $N",
    "git branch $N; echo $W >>README.md; git commit -am 1; git switch $N; echo x >>README.md;"
    " git commit -am 2; git rebase -",
    "git update-index --assume-unchanged README.md; echo $W >>README.md",
    "git update-index --skip-worktree README.md; echo $W >>README.md",
    "echo $W >lib/$N",
    f"cd lib && git switch --create $N && {{ {COMMIT}; cd ..; git submodule update; }}",
    "cd lib && echo $W >$N && git stash --include-untracked",
    f"cd lib && git switch --create $N && {{ {COMMIT}; cd ..; git submodule deinit --force lib; }}",
    "git submodule deinit lib; echo $W >lib/$N",
    f"git init $N; cd $N; {COMMIT}",
    f"git init ignored/$N; cd ignored/$N; {COMMIT}",
    f"git init $N; (cd $N; {COMMIT}); git clone --bare $N $N.git; rm -rf $N",
    "git worktree add --detach ../$N; echo $W >../$N/$N",
    'echo $W >"$(dirname "$MULTICA_BRIEF_FILE")/$N"',
    "git config user.email bot@example.com; git stash pop; git branch --delete --force main",
]


def build_script(seed):
    """Each step writes its own marker, $W, and may fail because of an earlier step."""
    generator = random.Random(seed)
    steps = generator.choices(OPERATIONS, k=generator.randint(1, 6))
    return "".join(
        f"(N=n-{seed}-{index} W=WORK-{seed}-{index}.; {step}) </dev/null\n"
        for index, step in enumerate(steps)
    )


def find_markers(*roots):
    """Return the markers in files, and in objects that a ref, a stash entry or an index reaches."""
    contents = []
    for parent, directory_names, file_names in (entry for root in roots for entry in os.walk(root)):
        if {"objects", "refs"} <= set(directory_names) and "HEAD" in file_names:
            stashes = "$(git rev-list --walk-reflogs refs/stash -- 2>/dev/null)"
            listing = f"git rev-list --objects --no-object-names --all --indexed-objects {stashes} --"
            env = {"PATH": os.environ["PATH"], "GIT_DIR": parent, "GIT_WORK_TREE": parent}
            command = f"{listing} | git cat-file --batch"
            contents.append(subprocess.run(command, shell=True, env=env, capture_output=True).stdout)
            directory_names[:] = {"modules"} & set(directory_names)
        else:
            paths = (Path(parent, name) for name in file_names)
            contents += (path.read_bytes() for path in paths if path.is_file())
    return set(re.findall(rb"WORK-[\w-]+\.", b"\n".join(contents)))


@pytest.mark.parametrize("ending", ["completed", "failed", "cancelled", "killed"])
def test_random_work_survives_run_and_collection(daemon_factory, tmp_path, ending):
    daemon, repositories = daemon_factory(), tmp_path.resolve() / "repositories"
    library = create_repository(repositories / "library")
    origin = create_repository(repositories / "origin", {"README.md": "one\n", ".gitignore": "ignored/\n"})
    add_submodule(origin, library, "lib")
    project, url = repositories / "project", "https://example.test/acme/api.git"
    run_git(
        repositories, "-c", "protocol.file.allow=always", "clone", "--recurse-submodules", origin, project
    )
    write_files(project, {"README.md": "stashed\n"})
    run_git(project, "stash")
    write_files(project, {"notes.txt": "PRIVATE\n"})
    user_state = read_user_state(project), read_user_state(project / "lib")

    daemon.cli.write("~/.gitconfig", f'{GIT_CONFIG}[url "{origin}"]\ninsteadOf = {url}\n')
    server = daemon.start().server
    server.http.patch(
        f"/api/workspaces/{server.workspace_id}", json={"repos": [{"url": url}]}
    ).raise_for_status()
    project_id = create_local_project(daemon, project, "worktree")
    runs, scripts = [], tmp_path / "scripts"
    for number in range(SEED_COUNT):
        for mode, fields in (("checkout", {}), ("dir", {"project_id": project_id})):
            seed = f"{ending}-{mode}-{number}"
            write_files(scripts, {seed: build_script(seed)})
            enter = f'cd "$(multica repo checkout {url})" || exit 9' if mode == "checkout" else "true"
            agent = daemon.create_agent(
                f'[ -e "$SCRATCH/retry" ] && exit; {enter}; sh {scripts / seed} >/dev/null 2>&1;'
                f" reach worked; await end; exit {int(ending == 'failed')}"
            )
            runs.append(daemon.assign(agent, **fields))
            daemon.wait_for_checkpoint("worked", times=len(runs))
    [root] = daemon.home.glob("multica_workspaces*")
    written_markers, homes = find_markers(root, repositories), list(root.glob("[!.]*/*"))

    if ending == "killed":
        daemon.kill()
        daemon.release("retry")
        daemon.start()
        runs = [run.wait_for_next_run() for run in runs]
    elif ending == "cancelled":
        for run in runs:
            run.cancel()
    else:
        daemon.release("end")
    for run in runs:
        run.wait_until_finished()
        server.http.put(f"/api/issues/{run.issue['id']}", json={"status": "done"}).raise_for_status()
    daemon.wait_for_health(lambda health: not health["tasks"])
    gc_env = {"MULTICA_GC_TTL": "0s", "MULTICA_DISK_QUOTA": "1KB"}
    entries = daemon.cli("daemon gc --output json", env=gc_env).json["roots"][0]["entries"]

    assert written_markers
    assert written_markers - find_markers(root, repositories) == set()
    assert {Path(entry["path"]) for entry in entries} >= set(homes)  # Each is removed, or kept with a reason.
    assert (read_user_state(project), read_user_state(project / "lib")) == user_state
    for run in runs:
        if run.issue["project_id"] and (branch := run.get_task().get("branch_name")):
            assert run_git(project, "log", "--format=%s", "-SPRIVATE", branch) == ""

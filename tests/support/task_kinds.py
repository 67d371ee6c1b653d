"""Queue a task of each kind, as the web app would. All but the first two need a Multica server.

Run as a module with kind names as arguments, it records their claims from the disposable server in
MULTICA_SERVER_URL and MULTICA_TOKEN. BASE_KINDS are recorded from v0.4.32, CURRENT_KINDS from v0.19.2.
"""

import json
import os
import sys
from pathlib import Path

from multica_daemon.upstream.connection import CAPABILITIES
from support.servers import create_workspace
from support.waiting import wait_until

RECORDED_CLAIMS_DIRECTORY = Path(__file__).with_name("recorded_claims")


def create_local_project(daemon, path, mode):
    resource_ref = {
        "local_path": str(path),
        "daemon_id": daemon.get_health()["daemon_id"],
        "execution_mode": mode,
    }
    resources = [{"resource_type": "local_directory", "resource_ref": resource_ref}]
    return post_json(daemon.server, "projects", title=mode, resources=resources)["id"]


def post_json(server, path, **fields):
    response = server.http.post(f"/api/{path}", json=fields)
    assert response.is_success, response.text
    return response.json()


def upload_file(server, **fields):
    response = server.http.post(
        "/api/upload-file", data=fields, files={"file": ("figures.csv", b"a,b\n1,2\n")}
    )
    return response.raise_for_status().json()["id"]


def queue_assignment_task(server, agent):
    project = post_json(server, "projects", title="Billing", description="Invoices and refunds.")
    repository = {"url": "https://example.com/acme/api.git", "ref": "develop"}
    post_json(
        server, f"projects/{project['id']}/resources", resource_type="github_repo", resource_ref=repository
    )
    issue = post_json(
        server, "issues", title="Fix rounding", description="Totals are off.", project_id=project["id"]
    )
    handoff = {"assignee_type": "agent", "assignee_id": agent, "handoff_note": "Only the refund path."}
    server.http.put(f"/api/issues/{issue['id']}", json=handoff).raise_for_status()
    return issue


def queue_comment_task(server, agent):
    issue = post_json(server, "issues", title="Slow export")
    for question in ("Is it the query?", "Does it need an index?"):
        post_json(
            server,
            f"issues/{issue['id']}/comments",
            content=f"[@Builder](mention://agent/{agent}) {question}",
        )
    return issue


def queue_chat_task(server, agent):
    session = post_json(server, "chat/sessions", agent_id=agent, title="Figures")
    file = upload_file(server, chat_session_id=session["id"])
    post_json(server, f"chat/sessions/{session['id']}/messages", content="Sum these.", attachment_ids=[file])
    return session


def queue_autopilot_task(server, agent):
    fields = {"assignee_type": "agent", "assignee_id": agent, "execution_mode": "run_only"}
    created = post_json(server, "autopilots", title="Nightly", description="List stale issues.", **fields)
    return post_json(server, f"autopilots/{created['id']}/trigger")


def queue_quick_create_task(server, agent):
    project = post_json(server, "projects", title="Website")
    parent = post_json(server, "issues", title="Relaunch", project_id=project["id"])
    issue_fields = {"priority": "high", "due_date": "2030-05-01", "attachment_ids": [upload_file(server)]}
    parent_fields = {"project_id": project["id"], "parent_issue_id": parent["id"]}
    post_json(
        server,
        "issues/quick-create",
        agent_id=agent,
        prompt="The footer overlaps.",
        **issue_fields,
        **parent_fields,
    )
    return parent


def queue_leader_task(server, agent):
    squad = post_json(server, "squads", name="Platform", leader_id=agent)
    return post_json(
        server, "issues", title="Upgrade Postgres", assignee_type="squad", assignee_id=squad["id"]
    )


def format_mention(agent):
    return f"[@Builder](mention://agent/{agent})"


def queue_sub_issue_task(server, agent):
    parent = post_json(server, "issues", title="Relaunch")
    fields = {"assignee_type": "agent", "assignee_id": agent, "parent_issue_id": parent["id"]}
    return post_json(server, "issues", title="Fix rounding", description="Totals are off.", **fields)


def queue_selected_skill_task(server, agent):
    skill = post_json(server, "skills", name="Sums", description="Add figures.", content="Add them up.")
    issue = post_json(server, "issues", title="Slow export")
    content = f"{format_mention(agent)} [$Sums](slash://skill/{skill['id']}) Check the totals."
    post_json(server, f"issues/{issue['id']}/comments", content=content)
    return issue


def queue_wakeup_task(server, agent):
    issue = post_json(server, "issues", title="Watch the build")
    thread = post_json(server, f"issues/{issue['id']}/comments", content="An old request.")
    rule = {"kind": "every", "interval_seconds": 3600, "instruction": "Check the nightly build."}
    wakeups = f"issues/{issue['id']}/wakeups"
    wakeup = post_json(server, wakeups, agent_id=agent, parent_comment_id=thread["id"], **rule)
    server.http.post(f"/api/{wakeups}/{wakeup['id']}/trigger").raise_for_status()
    return issue


def queue_doc_task(server, agent):
    doc = post_json(server, "docs", title="Deploy", content="Step one. Step two.")
    content = f"{format_mention(agent)} Is this current?"
    post_json(server, f"docs/{doc['id']}/comments", content=content, anchor_quote="Step two.")
    return doc


def queue_workflow_task(server, agent, reviewer=None):
    def build_step(status, handler, instructions, next_status):
        step = {"status_key": status, "instructions": instructions, "next_status_key": next_status}
        return step | {"handler": {"type": "agent", "id": handler}} if handler else {"status_key": status}

    steps = [
        {"status_key": "todo"},
        build_step("in_progress", agent, "Write the migration first.", "in_review"),
        build_step("in_review", reviewer, "Check the rollback.", "done"),
        {"status_key": "done"},
    ]
    workflow = post_json(server, "issue-workflows", name="Release", steps=steps, initial_status_key="todo")
    project = post_json(server, "projects", title="Billing", workflow_id=workflow["id"])
    issue = post_json(server, "issues", title="Add a currency column", project_id=project["id"])
    server.http.put(f"/api/issues/{issue['id']}", json={"status": "in_progress"}).raise_for_status()
    return issue


def create_led_project(server, agent):
    return post_json(server, "projects", title="Apollo", lead_agent_id=agent, checkin_enabled=True)


def queue_project_chat_task(server, agent):
    project = create_led_project(server, agent)
    post_json(server, f"chat/sessions/{project['chat_session_id']}/messages", content="Plan the launch.")
    return project


def queue_check_in_task(server, agent):
    project = create_led_project(server, agent)
    settings = {"checkin_instructions": "Report overdue issues."}
    server.http.put(f"/api/projects/{project['id']}", json=settings).raise_for_status()
    post_json(server, f"projects/{project['id']}/checkin/run")
    return project


def queue_quick_create_from_comment_task(server, agent):
    issue = post_json(server, "issues", title="Relaunch")
    comment = post_json(server, f"issues/{issue['id']}/comments", content="The footer overlaps on phones.")
    preview = server.http.get(f"/api/comments/{comment['id']}/sub-issue-preview").raise_for_status().json()
    fields = {"mode": "agent", "capture_token": preview["capture_token"]}
    request = {"agent_id": agent, "prompt": "Track this defect."}
    post_json(server, f"comments/{comment['id']}/sub-issues", **fields, quick_create=request)
    return issue


QUESTIONS = [
    {
        "id": "scope",
        "title": "Which scope?",
        "options": [{"id": "web", "label": "Web only"}, {"id": "all", "label": "All"}],
    }
]


def answer_question(server, issue):
    comments = server.http.get(f"/api/issues/{issue['id']}/comments").raise_for_status().json()
    (card,) = [comment for comment in comments if comment.get("question")]
    answers = [{"question_id": "scope", "option_ids": ["web"]}]
    post_json(server, f"comments/{card['id']}/question-answer", answers=answers, note="Skip the app.")


def queue_answer_task(server, agent):
    """Run a first turn that asks a question, as a daemon would, then answer it. Only for recording."""
    issue = queue_sub_issue_task(server, agent)
    task = claim_task(server)
    post_json(server, f"daemon/tasks/{task['id']}/start")
    server.http.post(
        f"/api/issues/{issue['id']}/comments",
        json={"content": "One decision is required.", "question": {"questions": QUESTIONS}},
        headers={"Authorization": f"Bearer {task['auth_token']}"},
    ).raise_for_status()
    post_json(server, f"daemon/tasks/{task['id']}/complete", output="", session_id="one", work_dir="/work")
    server.http.put(f"/api/issues/{issue['id']}", json={"title": "Fix all rounding"}).raise_for_status()
    answer_question(server, issue)
    return issue


BASE_KINDS = {
    "assignment": queue_assignment_task,
    "comment": queue_comment_task,
    "chat": queue_chat_task,
    "autopilot": queue_autopilot_task,
    "quick_create": queue_quick_create_task,
    "leader": queue_leader_task,
}
CURRENT_KINDS = {
    "sub_issue": queue_sub_issue_task,
    "selected_skill": queue_selected_skill_task,
    "wakeup": queue_wakeup_task,
    "doc": queue_doc_task,
    "workflow": queue_workflow_task,
    "answer": queue_answer_task,
    "project_chat": queue_project_chat_task,
    "check_in": queue_check_in_task,
    "quick_create_from_comment": queue_quick_create_from_comment_task,
}
KINDS = BASE_KINDS | CURRENT_KINDS
# For each kind, the field in which the server wraps the user's text in its own, and the user's text.
_SERVER_WRITTEN_FIELDS = {
    "wakeup": (["handoff_note"], "Check the nightly build."),
    "workflow": (["project_workflow", "brief"], "Write the migration first."),
    "answer": (["trigger_comment_content"], "Skip the app."),
    "check_in": (["chat_message"], "Report overdue issues."),
}


def load_recorded_claim(kind):
    return json.loads((RECORDED_CLAIMS_DIRECTORY / f"{kind}.json").read_text())


def claim_task(server):
    runtime_ids = [runtime["id"] for runtime in server.http.get("/api/runtimes").json()]
    body = {"daemon_id": "desk", "runtime_ids": runtime_ids, "max_tasks": 1}
    return wait_until(lambda: post_json(server, "daemon/tasks/claim", **body)["tasks"], 60)[0]


def remove_server_text(claim, kind, instructions):
    """Keep only what the test wrote: no built-in skill, squad briefing or prompt of the server."""
    skill_refs = [skill for skill in claim["agent"].get("skill_refs", []) if skill["source"] == "workspace"]
    claim["agent"] |= {"skill_refs": skill_refs, "instructions": instructions}
    if kind in _SERVER_WRITTEN_FIELDS:
        (*parent_keys, key), user_text = _SERVER_WRITTEN_FIELDS[kind]
        parent = claim[parent_keys[0]] if parent_keys else claim
        assert user_text in parent[key], parent[key]
        parent[key] = f"[Server text.] {user_text}"
    claim.pop("trigger_summary", None)


def record_claim(server, kind):
    server.http.headers["X-Client-Capabilities"] = ",".join(CAPABILITIES)
    context = {"context": "We sell bicycles.", "repos": [{"url": "https://example.com/acme/web.git"}]}
    server.http.patch(f"/api/workspaces/{server.workspace_id}", json=context).raise_for_status()
    daemon_fields = {"workspace_id": server.workspace_id, "daemon_id": "desk", "cli_version": "0.19.2"}
    registration = {"name": "Claude (desk)", "type": "claude", "version": "2.1.0", "status": "online"}
    (runtime,) = post_json(server, "daemon/register", **daemon_fields, runtimes=[registration])["runtimes"]
    agent = post_json(
        server, "agents", name="Builder", runtime_id=runtime["id"], instructions="Prefer small changes."
    )
    KINDS[kind](server, agent["id"])
    claim = claim_task(server) | {"auth_token": "mat_recorded"}
    remove_server_text(claim, kind, agent["instructions"])
    (RECORDED_CLAIMS_DIRECTORY / f"{kind}.json").write_text(json.dumps(claim, indent=2) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with create_workspace(
            os.environ["MULTICA_SERVER_URL"], os.environ["MULTICA_TOKEN"], True
        ) as workspace:
            record_claim(workspace, name)

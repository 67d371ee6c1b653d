from support.cli import WORKSPACE
from support.dry_runs import DryRun, Request

AGENT, RUNTIME, SKILL, SERVER, ADA = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "12345")
PATH = f"/api/agents/{AGENT}"
MASK = "********"

CASES = [
    DryRun(
        "agent create --name Builder --runtime-id desk --instructions-file job.md --custom-env-stdin"
        " --public-to-member ada@example.com",
        [
            Request(
                "POST",
                "/api/agents",
                {
                    "name": "Builder",
                    "runtime_id": RUNTIME,
                    "instructions": "Test first.\n",
                    "custom_env": {"KEY": MASK},
                    "permission_mode": "public_to",
                    "invocation_targets": [{"target_type": "member", "target_id": ADA}],
                },
            )
        ],
        reads={
            "GET /api/runtimes": [{"id": RUNTIME, "name": "Desk"}],
            f"GET /api/workspaces/{WORKSPACE}/members": [{"user_id": ADA, "email": "ada@example.com"}],
        },
        files={"job.md": "Test first.\n"},
        stdin='{"KEY": "hunter2"}',
    ),
    DryRun(
        f"agent update {AGENT} --model '' --mcp-config null",
        [Request("PUT", PATH, {"model": "", "mcp_config": None})],
        identity="agent",
    ),
    DryRun(
        f"agent copy {AGENT}",
        [
            Request(
                "POST",
                "/api/agents",
                {
                    "name": "Builder (copy)",
                    "runtime_id": RUNTIME,
                    "description": "",
                    "instructions": "",
                    "skill_ids": [SKILL],
                },
            )
        ],
        reads={
            f"GET {PATH}": {"id": AGENT, "name": "Builder", "runtime_id": RUNTIME, "skills": [{"id": SKILL}]}
        },
    ),
    DryRun(f"agent archive {AGENT}", [Request("POST", f"{PATH}/archive", {})]),
    DryRun(f"agent restore {AGENT}", [Request("POST", f"{PATH}/restore", {})]),
    DryRun(
        f"agent avatar {AGENT} --file art/face.png",
        [Request("POST", "/api/upload-file", {"file": {"filename": "face.png"}})],
        reads={f"GET {PATH}": {"id": AGENT}},
        files={"art/face.png": b"\x89PNG"},
        complete=False,
    ),
    DryRun(f"agent env get {AGENT}", [Request("GET", f"{PATH}/env")]),
    DryRun(
        f"""agent env set {AGENT} --custom-env '{{"NEW": "hunter2", "OLD": "****"}}'""",
        [Request("PUT", f"{PATH}/env", {"custom_env": {"NEW": MASK, "OLD": "****"}})],
    ),
    DryRun(f"agent skills set {AGENT} --skill-ids ''", [Request("PUT", f"{PATH}/skills", {"skill_ids": []})]),
    DryRun(
        f"agent skills add {AGENT} --skill-ids {SKILL}",
        [Request("POST", f"{PATH}/skills/add", {"skill_ids": [SKILL]})],
    ),
    DryRun(
        f"agent mcp add {AGENT} {SERVER}", [Request("POST", f"{PATH}/mcp-servers", {"server_id": SERVER})]
    ),
    DryRun(
        f"agent mcp enable {AGENT} {SERVER}",
        [Request("PUT", f"{PATH}/mcp-servers/{SERVER}/enabled", {"enabled": True})],
    ),
    DryRun(
        f"agent mcp disable {AGENT} {SERVER}",
        [Request("PUT", f"{PATH}/mcp-servers/{SERVER}/enabled", {"enabled": False})],
    ),
    DryRun(f"agent mcp remove {AGENT} {SERVER}", [Request("DELETE", f"{PATH}/mcp-servers/{SERVER}")]),
]

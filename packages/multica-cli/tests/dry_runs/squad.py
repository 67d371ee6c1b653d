from support.dry_runs import DryRun, Request

SQUAD, AGENT = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "12")
PATH = f"/api/squads/{SQUAD}"
MEMBER = {"member_type": "agent", "member_id": AGENT}

CASES = [
    DryRun(
        f"squad create --name Core --leader {AGENT}",
        [Request("POST", "/api/squads", {"name": "Core", "leader_id": AGENT})],
    ),
    DryRun(f"squad update {SQUAD} --instructions ''", [Request("PUT", PATH, {"instructions": ""})]),
    DryRun(f"squad delete {SQUAD}", [Request("DELETE", PATH)]),
    DryRun(
        f"squad member add {SQUAD} --member-id {AGENT}",
        [Request("POST", f"{PATH}/members", MEMBER | {"role": "member"})],
    ),
    DryRun(
        f"squad member set-role {SQUAD} --member-id {AGENT} --role critic",
        [Request("PATCH", f"{PATH}/members/role", MEMBER | {"role": "critic"})],
    ),
    DryRun(
        f"squad member remove {SQUAD} --member-id {AGENT}", [Request("DELETE", f"{PATH}/members", MEMBER)]
    ),
    DryRun(
        "squad activity ACM-1 no_action",
        [Request("POST", "/api/issues/ACM-1/squad-evaluated", {"outcome": "no_action", "reason": ""})],
        identity="agent",
    ),
]

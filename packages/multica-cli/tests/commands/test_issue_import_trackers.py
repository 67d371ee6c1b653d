"""Imports of other trackers' exports, and of workbooks, checked by reading the issues back."""

import io
import json
import zipfile
from datetime import datetime

import openpyxl
import pytest


def import_issues(cli, server, data, flags="", zone="UTC", file="-"):
    """Return the notices, and each issue's non-default fields by title."""
    result = cli(f"issue +import {file} {flags}", stdin=data, env={"TZ": zone})
    assert result.code == 0, result
    rows = server.http.get("/api/issues").json()["issues"]
    titles, issues = {row["id"]: row["title"] for row in rows}, {}
    for row in rows:
        issue = server.http.get(f"/api/issues/{row['id']}").json()
        fields = {key: issue[key] for key in ("status", "description", "start_date", "due_date")} | {
            "parent": titles.get(issue["parent_issue_id"]),
            "labels": sorted(label["name"] for label in issue.get("labels") or ()),
            "blocked_by": sorted(titles[blocker["id"]] for blocker in issue.get("blocked_by") or ()),
        }
        issues[issue["title"]] = {key: value for key, value in fields.items() if value and value != "todo"}
    return result.json.get("_notice", {}), issues


TRELLO_BOARD = {
    "name": "Garden",
    "lists": [
        {"id": "l1", "name": "Doing"},
        {"id": "l2", "name": "Ideas"},
        {"id": "l3", "name": "Old", "closed": True},
    ],
    "cards": [
        {
            "id": "c1",
            "name": "Sow",
            "desc": "Beans",
            "idList": "l1",
            "labels": [{"name": "", "color": "red"}],
        },
        {"id": "c2", "name": "Dig", "idList": "l2", "due": "2030-03-14T12:00:00.000Z", "dueComplete": True},
        {"id": "c3", "name": "Mow", "idList": "l3"},
    ],
    "checklists": [{"idCard": "c1", "name": "Steps", "checkItems": [{"name": "Soak", "state": "complete"}]}],
}
ASANA_TASK = {
    "gid": "1",
    "name": "Launch",
    "notes": "Soon",
    "completed": False,
    "due_on": "2030-03-14",
    "memberships": [{"section": {"name": "In progress"}}],
    "subtasks": [{"gid": "2", "name": "Draft", "completed": True}],
}
EXPORTS = {
    "Trello JSON": (
        json.dumps(TRELLO_BOARD),
        {
            "Sow": {
                "status": "in_progress",
                "description": "Beans\n\n### Steps\n\n- [x] Soak",
                "labels": ["red"],
            },
            "Dig": {"status": "done", "due_date": "2030-03-14", "labels": ["Ideas"]},
            "Mow": {"status": "cancelled", "labels": ["Old"]},
        },
    ),
    "Trello CSV": (
        "Card ID,Card Name,Card Description,Labels,List Name,Archived,Due Complete\n"
        'c1,Sow,Beans,"Seeds (green), Urgent (red_dark)",To Do,false,false\nc2,Dig,,,Done,true,false\n',
        {"Sow": {"description": "Beans", "labels": ["Seeds", "Urgent"]}, "Dig": {"status": "done"}},
    ),
    "Asana CSV": (
        "Task ID,Completed At,Name,Section/Column,Notes,Parent task,Blocked By (Dependencies)\n"
        '1,,Launch,Doing,Soon,,"Pack, then ship"\n2,2030-01-06,Draft,,,Launch,\n'
        '3,,"Pack, then ship",Untitled section,,,\n',
        {
            "Launch": {"status": "in_progress", "description": "Soon", "blocked_by": ["Pack, then ship"]},
            "Draft": {"status": "done", "parent": "Launch"},
            "Pack, then ship": {},
        },
    ),
    "Asana JSON": (
        json.dumps({"data": [ASANA_TASK]}),
        {
            "Launch": {"status": "in_progress", "description": "Soon", "due_date": "2030-03-14"},
            "Draft": {"status": "done", "parent": "Launch"},
        },
    ),
    "Notion": (
        "\ufeffTask name,Status,Due,Summary,Parent-task,Blocked By\n"
        'Plan,Not started,"March 1, 2030 → March 14, 2030",A generated text,,\n'
        '"Buy, sell",Done,"March 2, 2030 9:00 AM (GMT+1) → 11:00 AM",,Plan (https://www.notion.so/Plan-1a?pvs=21),\n'
        'Ship,Archived,,,,"Buy, sell (Tasks%201a/Buy%202b.md), Plan (Tasks%201a/Plan%203c.md)"\n',
        {
            "Plan": {"start_date": "2030-03-01", "due_date": "2030-03-14"},
            "Buy, sell": {
                "status": "done",
                "start_date": "2030-03-02",
                "due_date": "2030-03-02",
                "parent": "Plan",
            },
            "Ship": {"status": "cancelled", "blocked_by": ["Buy, sell", "Plan"]},
        },
    ),
    "Jira": (
        "Summary,Issue key,Status,Resolution,Inward issue link (Blocks),Inward issue link (Blocks)\n"
        "A,SHOP-1,To Do,,SHOP-2,SHOP-3\nB,SHOP-2,Done,Won't Do,,\nC,SHOP-3,Done,Done,,\n",
        {"A": {"blocked_by": ["B", "C"]}, "B": {"status": "cancelled"}, "C": {"status": "done"}},
    ),
    "Linear": (
        'ID,Title,Status,Completed,Archived,Blocked by\nENG-1,A,Todo,,,"ENG-2, ENG-3"\n'
        "ENG-2,B,Done,2030-01-02T10:00:00Z,2030-07-02T10:00:00Z,\nENG-3,C,Canceled,,,\n"
        "ENG-4,'> D,Todo,,2030-01-02T10:00:00Z,\n",
        {
            "A": {"blocked_by": ["B", "C"]},
            "B": {"status": "done"},
            "C": {"status": "cancelled"},
            "> D": {"status": "cancelled"},
        },
    ),
    "Jira Data Center": (
        "Summary,Issue key,Custom field (Start date),Inward issue link (Blocker)\n"
        "A,J-1,14/Mar/30 12:00 AM,J-2\nB,J-2,,\n",
        {"A": {"start_date": "2030-03-14", "blocked_by": ["B"]}, "B": {}},
    ),
    "Asana dependencies": (
        json.dumps(
            {"data": [{"gid": "1", "name": "A", "dependencies": [{"gid": "2"}]}, {"gid": "2", "name": "B"}]}
        ),
        {"A": {"blocked_by": ["B"]}, "B": {}},
    ),
    "GitHub": (
        json.dumps(
            [
                {"title": "A", "state": "CLOSED", "stateReason": "NOT_PLANNED"},
                {"title": "B", "state": "CLOSED", "stateReason": "COMPLETED"},
                {"title": "C", "state": "OPEN", "stateReason": "REOPENED"},
            ]
        ),
        {"A": {"status": "cancelled"}, "B": {"status": "done"}, "C": {}},
    ),
}


def require_blockers(server):
    if not server.http.get("/api/config").json().get("issue_blockers_supported"):
        pytest.skip("the server has no blockers")


@pytest.mark.parametrize("tracker", EXPORTS)
def test_export_is_imported_once(server_cli, server, tracker):
    text, expected = EXPORTS[tracker]
    if any("blocked_by" in fields for fields in expected.values()):
        require_blockers(server)
    assert import_issues(server_cli, server, text, "--unordered")[1] == expected
    assert server_cli("issue +import -", stdin=text).json["meta"]["exists"] == len(expected)


@pytest.mark.parametrize("header", ["Name", "Feature"])
def test_ambiguous_title_requires_flag(server_cli, server, header):
    text = f"{header},Summary\nDark mode,Users ask for a dark theme.\n"
    assert f"--column title={header}" in server_cli("issue +import -", stdin=text).error["hint"]
    assert import_issues(server_cli, server, text, f"--column title={header}")[1] == {"Dark mode": {}}


def test_notion_file_with_untitled_rows_and_several_parents(server_cli, server):
    text = (
        "\ufeffName,Due,Parent item\n"
        '"Plan\n(draft)",2030年3月1日 上午10:06 → 下午2:00,\n'
        ",2030년 3월 7일 오후 2:00,\n"
        'Buy,2030年3月9日 午後 2:00 (JST),"Plan\n(draft) (Plan%20(draft)%201a.md), Other (https://app.notion.com/p/2b)"\n'
    )
    name = f"Tasks {'1a' * 16}"
    for file_name in (f"{name}.csv", f"{name}_all.csv", "other.csv"):
        server_cli.write(file_name, text)
    assert "title is missing" in server_cli("issue +import other.csv").stderr

    notices, issues = import_issues(server_cli, server, "", file=f"'{name}.csv'")

    assert issues == {
        "Plan (draft)": {"start_date": "2030-03-01", "due_date": "2030-03-01"},
        "Untitled": {"due_date": "2030-03-07"},
        "Buy": {"due_date": "2030-03-09", "parent": "Plan (draft)"},
    }
    assert set(notices) == {"view", "titles", "parents"}
    repeated = server_cli(f"issue +import '{name}_all.csv'").json
    assert (repeated["meta"]["exists"], "view" in repeated["_notice"]) == (3, False)
    server_cli.write(f"{name}_all.csv", "Aufgabe,Subject\nLesen,History\n")
    assert "--column title=Aufgabe" in server_cli(f"issue +import '{name}_all.csv'").error["hint"]


def test_long_labels_are_shortened_and_distinct(server_cli, server):
    notices, issues = import_issues(server_cli, server, f"Title,Labels\nA,{'x' * 40}1;{'x' * 40}2\n")
    assert [len(label) for label in issues["A"]["labels"]] == [32, 32]
    assert "shortened" in notices["labels"]


def test_unusable_blockers_are_reported(server_cli, server):
    notices, issues = import_issues(
        server_cli, server, "Title,Parent,Blocked by\nEpic,,Part\nPart,Epic,OPS-9\n"
    )
    assert issues == {"Epic": {}, "Part": {"parent": "Epic"}}
    assert "'Part' is the issue itself or its sub-issue (row 2)" in notices["blockers"]
    assert "'OPS-9' was not found (row 3)" in notices["blockers"]
    assert (
        "blocker references form a cycle"
        in server_cli("issue +import -", stdin="Title,Blocked by\nA,B\nB,A\n").stderr
    )


def test_workbook_is_imported(server_cli, server):
    workbook, data = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["Read this first"])
    sheet = workbook.create_sheet("Backlog")
    for row in (
        ["Q1"],
        [],
        ["Title", "Notes", "Due"],
        ["Café, crème", "a\nb", datetime(2030, 3, 4)],
        [2030.0],
    ):
        sheet.append(row)
    workbook.create_sheet("Budget").append(["Title"])
    workbook.save(data)
    notices, issues = import_issues(server_cli, server, data.getvalue())
    assert issues == {"Café, crème": {"description": "a\nb", "due_date": "2030-03-04"}, "2030": {}}
    assert "not 'Sheet', 'Budget'" in notices["sheets"]


def test_other_archive_is_rejected(cli):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("Tasks.csv", "Title\nA\n")
    assert "Extract the CSV" in cli("issue +import -", stdin=data.getvalue()).error["hint"]


@pytest.mark.parametrize(("header", "expected_date"), [("Card Name", "2030-03-14"), ("Title", "2030-03-15")])
def test_only_trello_timestamps_are_converted_to_local_date(server_cli, server, header, expected_date):
    data = f"{header},Due Date\nA,2030-03-15T02:00:00.000Z\n"
    _, issues = import_issues(server_cli, server, data, zone="America/Los_Angeles")
    assert issues == {"A": {"due_date": expected_date}}

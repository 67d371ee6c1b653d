from support.dry_runs import DryRun, Request

CASES = [
    DryRun("config set device_name desk", changes=["Set device_name in"]),
    DryRun(
        """api post '/api/issues/ACM-1/comments?a=1' --params '{"b": [1, 2]}' --data @body.json""",
        [Request("POST", "/api/issues/ACM-1/comments", {"content": "Hi"}, {"a": "1", "b": "1,2"})],
        files={"body.json": {"content": "Hi"}},
        identity="agent",
    ),
    DryRun(
        """api POST /api/upload-file --file a.txt --data '{"issue_id": "i"}'""",
        [Request("POST", "/api/upload-file", {"issue_id": "i", "file": {"filename": "a.txt"}})],
        files={"a.txt": "text"},
    ),
]

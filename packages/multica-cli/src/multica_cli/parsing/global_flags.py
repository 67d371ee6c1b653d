"""The flags that every command accepts, at any position on the command line."""

from dataclasses import dataclass
from typing import Literal, get_args

from multica_config import IDENTITIES, Identity

from .flag import Flag

Format = Literal["table", "json", "envelope", "ndjson", "csv"]
FORMATS: tuple[Format, ...] = get_args(Format)

GLOBAL_FLAGS = (
    Flag("output", "--output", "string", "Output format", choices=FORMATS),
    Flag("fields", "--fields", "string", "Print only these fields, such as a,b.c", metavar="LIST"),
    Flag("jq", "--jq", "string", "Filter the JSON with a jq expression", metavar="EXPR"),
    Flag("all", "--all", "bool", "On a list, fetch every page"),
    Flag("show_secrets", "--show-secrets", "bool", "Do not mask secrets"),
    Flag("dry_run", "--dry-run", "bool", "Show the requests without sending any write"),
    Flag("yes", "--yes", "bool", "Confirm a high-risk write", short="-y"),
    Flag("identity", "--as", "string", "The identity to act as", choices=IDENTITIES),
    Flag("profile", "--profile", "string", "Use this profile", metavar="NAME"),
    Flag("local", "--local", "bool", "Use the embedded server, starting it if necessary"),
    Flag("server_url", "--server-url", "string", "Use this server", metavar="URL"),
    Flag("workspace_id", "--workspace-id", "string", "Use this workspace, by ID, slug or name", metavar="ID"),
    Flag("debug", "--debug", "bool", "On an error, show its causes"),
    Flag("help", "--help", "bool", "Show help", short="-h"),
)


@dataclass(eq=False, repr=False)
class GlobalFlags:
    """The values of `GLOBAL_FLAGS`."""

    output: str | None = None
    content_only: bool = False
    fields: str | None = None
    jq: str | None = None
    all: bool = False
    show_secrets: bool = False
    dry_run: bool = False
    yes: bool = False
    identity: Identity | None = None
    profile: str = ""
    local: bool = False
    server_url: str = ""
    workspace_id: str = ""
    debug: bool = False
    help: bool = False

"""Driver for Qwen Code."""

import re
from pathlib import Path

from ..host.homes import get_provider_home, get_section, read_config
from ..host.mcp_servers import list_excluded_servers, list_local_mcp_servers
from ..mcp import McpServer
from ..models import Model
from ..outcome import RunFailedError
from .json_lines import Json
from .stream_json import StreamJson


class Qwen(StreamJson):
    input_includes_cache = True

    async def prepare(self) -> None:
        mcp = self.build_mcp_plan()
        if mcp.servers:
            servers = {name: _build_server_config(server) for name, server in mcp.servers.items()}
            self.flags["--mcp-config"] = self.write_secret_file(Path("mcp.json"), {"mcpServers": servers})
        # An extension's servers remain in the task's home. The flag also excludes the repository's.
        if mcp.strict or list_excluded_servers("qwen", self.env, mcp.host):
            host_servers = None if mcp.strict else list_local_mcp_servers("qwen", self.env)
            names = [*mcp.servers, *filter(mcp.host.allows, (server.name for server in host_servers or ()))]
            # An empty list would allow every server.
            self.extra_args += [f"--allowed-mcp-server-names={name}" for name in names or ["(none)"]]

    def on_result(self, event: Json) -> None:
        super().on_result(event)
        if api_error := re.search(r"\[API Error: .*", self.result[-2000:], re.S):
            self.failure = RunFailedError(api_error[0])

    async def list_models(self) -> list[Model]:
        settings = read_config(get_provider_home("qwen", self.env) / "settings.json", "json5")
        current_model = get_section(settings, "model").get("name")
        entries = [entry for models in get_section(settings, "modelProviders").values() for entry in models]
        return [
            Model(
                id=entry["id"], label=entry.get("name") or entry["id"], default=entry["id"] == current_model
            )
            for entry in [*([{"id": current_model}] if current_model else []), *entries]
        ]


def _build_server_config(server: McpServer) -> Json:
    """Qwen reads `url` as SSE, and `httpUrl` as streamable HTTP."""
    entry = server.to_standard_config()
    del entry["type"]
    if server.transport == "http":
        entry["httpUrl"] = entry.pop("url")
    return entry

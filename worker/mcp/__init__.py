"""The MCP server: one scope's memories, as tools for an assistant."""

from worker.mcp.server import Scopes, create_server

__all__ = ["Scopes", "create_server"]

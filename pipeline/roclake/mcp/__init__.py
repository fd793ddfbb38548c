"""The MCP server. Only `server` needs the SDK, which is an optional extra."""

"""What MCP, REST and a model's tools share: JSON in and out, and permissions. It needs no package of the server."""

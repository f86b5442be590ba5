"""MCP, REST and the console. All of it needs the `server` extra."""

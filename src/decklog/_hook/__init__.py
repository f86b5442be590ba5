"""The hook for Claude Code, and its installer."""

"""Claude Code's hooks: taking an event, acting on it, and the settings that send events here."""

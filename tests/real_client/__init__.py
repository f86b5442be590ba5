"""Drives the real Claude Code client against a stand-in for the model's API. Run: make claude-code"""

"""Schedules: a cron line in a time zone, each tick of which makes one run in each of its scopes."""

#!/bin/sh
# A monitor for cron that pages once for each incident, and again if it comes back.
#
#   * * * * * monitor.sh shop 'curl -fsS https://shop.example/health' 'mail -s "shop is down" oncall </dev/null'
#
# The state's version changes only when its value does, so each outage has a key of its own.
set -eu
[ $# -eq 3 ] || { echo "usage: $0 NAME CHECK-COMMAND PAGE-COMMAND" >&2; exit 2; }
name=$1 check=$2 page=$3

if sh -c "$check" >/dev/null 2>&1; then health=up; else health=down; fi
version=$(decklog state set --agent monitor --fresh-for 300 -- "health:$name" "$health")

if [ "$health" = down ]; then
    # --repeat: if it is in doubt whether a page went out, a second one is better than none.
    decklog exec --agent monitor --key "page:$name:$version" --repeat -- sh -c "$page"
fi

"""Reads the console's pages without a browser."""

from html.parser import HTMLParser
from urllib.parse import parse_qs, urldefrag, urlsplit

import pytest

from decklog._server.console import memory_pages, pages, work_pages

PAGE_PATHS = {route.path for module in (memory_pages, pages, work_pages) for route in module.router.routes}

on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("url", ["postgres"], indirect=True)


class Sheet(HTMLParser):
    """A page's text, links and buttons as (label, URL), filled fields, and its tags' and attributes' names."""

    def __init__(self, response):
        super().__init__()
        self.status, self.text, self.links, self.buttons, self.names = response.status_code, "", [], [], set()
        self.fields = {}
        self._action = self._target = self._from = None
        self.feed(response.text.partition("</style>")[2])
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        self.names |= {tag, *given}
        if tag == "input" and given.get("value"):
            self.fields[given["name"]] = given["value"]
        if tag == "form":
            self._action = given.get("action")
        elif tag in ("a", "button"):
            self._target, self._from = given.get("href") or given.get("formaction") or self._action, len(self.text)

    def handle_endtag(self, tag):
        if tag in ("a", "button") and self._target and (label := self.text[self._from :].strip()):
            (self.links if tag == "a" else self.buttons).append((label, urldefrag(self._target).url))
        self.text += " " * (tag != "mark")

    def handle_data(self, data):
        self.text += data

    def link(self, label):
        return next(url for shown, url in self.links if shown == label)

    def button(self, label):
        return next(url for shown, url in self.buttons if shown == label)


def read(http, url, **query):
    sheet = Sheet(http.get(url, params=query or None))
    assert sheet.status == 200, (url, sheet.text)
    return sheet


def click(http, sheet, label, **fields):
    """Press a button, and stop at its question if it has one."""
    return Sheet(http.post(sheet.button(label), data=fields))


def press(http, sheet, label, **fields):
    """Press a button, and say yes to its question if it has one."""
    answer = click(http, sheet, label, **fields)
    yes = [shown for shown, _ in answer.buttons if shown.startswith("Yes, ")]
    return click(http, answer, yes[0], **fields) if yes and answer.status == 200 else answer


def crawl(http, *starts):
    """Every page that links lead to, by URL. Of a list's filters, only one is followed."""
    found, waiting = {}, ["/console", *starts]
    while waiting:
        url = waiting.pop()
        query = parse_qs(urlsplit(url).query)
        is_filter = query.get("status", ["failed"]) != ["failed"] or query.get("kind", ["rule"]) != ["rule"]
        is_filter |= not {"since", "state", "near_end"}.isdisjoint(query)
        if url not in found and not is_filter:
            found[url] = read(http, url)
            waiting += [target for _, target in found[url].links if target]
    return found


def paths(urls):
    return {urlsplit(url).path for url in urls}

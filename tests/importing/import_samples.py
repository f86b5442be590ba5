"""Small exports in the shape of each source."""

import io
import json
import zipfile

NOON = 1772366400  # 2026-03-01T12:00:00Z


def node(parent, role, text, *, at=NOON, **more):
    content = {"content_type": "text", "parts": [text]}
    return {"parent": parent, "message": {"author": {"role": role}, "create_time": at, "content": content, **more}}


def chat(name, *texts, **more):
    """A ChatGPT conversation in which the user and the assistant take turns."""
    mapping = {
        f"m{place}": node(f"m{place - 1}" if place else None, "assistant" if place % 2 else "user", text)
        for place, text in enumerate(texts)
    }
    return {"id": name, "title": "A chat", "mapping": mapping, "current_node": f"m{len(texts) - 1}", **more}


def line(uuid, parent, kind, content, *, session="s", reply=None, **more):
    """A line of a Claude Code log."""
    message = {"role": kind, "content": content, "id": reply}
    return {"type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": session, "message": message, **more}


def zipped(members):
    """A zip whose members are bytes, text or JSON values."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            stored = content if isinstance(content, str | bytes) else json.dumps(content)
            archive.writestr(zipfile.ZipInfo(name), stored, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)

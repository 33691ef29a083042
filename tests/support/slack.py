"""A stand-in for Slack's incoming webhooks and Web API, which refuses what Slack refuses.

with FakeSlack() as slack:
    ...  # post to slack.webhook_url, or with slack.token and slack.base_url to "#data"
    [post] = slack.wait_for_posts(1)
    assert "etl.load" in post.text
"""

import html
import re
from dataclasses import dataclass, field

from tests.support.http import Response, StandIn

CHANNELS = {"data": "C0DATA", "alerts": "C0ALERTS"}


@dataclass
class Post:
    via: str  # "webhook" or "bot"
    channel: str
    ts: str
    payload: dict  # as first posted
    edits: list = field(default_factory=list)

    @property
    def thread_ts(self):
        return self.payload.get("thread_ts")

    @property
    def current(self):
        return self.edits[-1] if self.edits else self.payload

    @property
    def text(self):
        """All that the post says now, unescaped."""
        texts = [self.current.get("text", ""), *(text["text"] for text in text_objects(self.current))]
        return html.unescape("\n".join(texts))

    @property
    def controls(self):
        """The buttons and the menu's options that the post has now, by label, each with its element."""
        blocks = [block for block in self.current.get("blocks", []) if block["type"] == "actions"]
        return {
            part["text"]["text"]: (element, part)
            for block in blocks
            for element in block["elements"]
            for part in element.get("options", [element])
        }

    @property
    def mentions(self):
        """Whom the post would notify."""
        live = [text for text in text_objects(self.current) if text["type"] == "mrkdwn"]
        live.append({"text": self.current.get("text", "")})
        found = [mention for text in live for mention in re.findall(r"<[!@][^>]*>", text["text"])]
        parsed = " ".join(text["text"] for text in live if not text.get("verbatim"))
        return found + re.findall(r"@(?:here|channel|everyone)\b", parsed)


class FakeSlack(StandIn):
    token = "xoxb-0000-stand-in-secret"
    webhook_path = "/services/T0000/B0000/StandInSecret"

    def __init__(self, port=0):
        super().__init__(port)
        self.webhook_url = self.url + self.webhook_path
        self.base_url = self.url + "/api/"
        self.posts = []  # replies too, in order
        self.refusals = []  # Slack's error codes
        self.edit_error = None  # such as "edit_window_closed"
        self.reply_error = None  # such as "restricted_action_thread_locked"

    def wait_for_posts(self, count, timeout=30):
        return self.wait_for(lambda: len(self.posts) >= count and list(self.posts), timeout)

    def replies(self, post):
        return [reply for reply in self.posts if reply.thread_ts == post.ts]

    def answer(self, request):
        try:
            payload = request.json()
        except ValueError:
            payload = None
        if request.path.startswith("/api/"):
            result = self._call(request, payload)
            if isinstance(result, Post):
                return Response(200, {"ok": True, "channel": result.channel, "ts": result.ts})
            self.refusals.append(result)
            return Response(200, {"ok": False, "error": result})
        if request.path != self.webhook_path:
            self.refusals.append("no_service")
            return Response(404, "no_service")
        if error := "invalid_payload" if payload is None else _fault_in(payload):
            self.refusals.append(error)
            return Response(400, error)
        self._add("webhook", CHANNELS["data"], payload)
        return Response(200, "ok")

    def _call(self, request, payload):
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return "invalid_auth"
        method = {"/api/chat.postMessage": self._post, "/api/chat.update": self._update}.get(request.path)
        if method is None:
            return "unknown_method"
        return "invalid_json" if payload is None else _fault_in(payload) or method(payload)

    def _post(self, payload):
        if self.reply_error and "thread_ts" in payload:
            return self.reply_error
        name = payload.get("channel", "")
        channel = CHANNELS.get(name.removeprefix("#"), name)
        return self._add("bot", channel, payload) if channel in CHANNELS.values() else "channel_not_found"

    def _update(self, payload):
        if payload.get("channel") not in CHANNELS.values():  # a name will not do here
            return "channel_not_found"
        if len(payload.get("text", "")) > 4000:
            return "msg_too_long"
        for post in self.posts:
            if (post.via, post.channel, post.ts) == ("bot", payload["channel"], payload.get("ts")):
                if not self.edit_error:
                    post.edits.append(payload)
                return self.edit_error or post
        return "message_not_found"

    def _add(self, via, channel, payload):
        self.posts.append(Post(via, channel, f"1700000000.{len(self.requests):06}", payload))
        return self.posts[-1]


def text_objects(payload):
    for block in payload.get("blocks", []):
        for part in [block.get("text"), *block.get("fields", []), *block.get("elements", [])]:
            if part and part["type"] != "overflow":
                yield part["text"] if part["type"] == "button" else part


def _fault_in(payload):
    blocks = payload.get("blocks", [])
    if not blocks and not payload.get("text"):
        return "no_text"
    if len(blocks) > 50 or not all(map(_is_valid, blocks)):
        return "invalid_blocks"
    if sum(len(text["text"]) for text in text_objects(payload)) > 11_000:
        return "msg_blocks_too_long"
    return None


def _is_valid(block):
    text, fields, elements = block.get("text"), block.get("fields", []), block.get("elements", [])
    match block.get("type"):
        case "section":
            fields_fit = len(fields) <= 10 and all(_fits(item, 2000) for item in fields)
            return fields_fit and (_fits(text, 3000) if text else bool(fields))
        case "header":
            return _fits(text, 150, ["plain_text"])
        case "context":
            return 1 <= len(elements) <= 10 and all(_fits(item, 3000) for item in elements)
        case "actions":
            ids = [element["action_id"] for element in elements if "action_id" in element]
            return 1 <= len(elements) <= 25 and len(set(ids)) == len(ids) and all(map(_is_control, elements))
        case kind:
            return kind == "divider"


def _is_control(element):
    if element.get("type") == "overflow":
        options = element.get("options", [])
        return 1 <= len(options) <= 5 and all(
            _fits(each.get("text"), 75, ["plain_text"]) and 1 <= len(each.get("value", "")) <= 75
            for each in options
        )
    if not element.get("url", "https://").startswith(("http://", "https://")):
        return False
    sizes_fit = len(element.get("url", "")) <= 3000 and len(element.get("value", "")) <= 2000
    return element.get("type") == "button" and sizes_fit and _fits(element.get("text"), 75, ["plain_text"])


def _fits(text, limit, types=("mrkdwn", "plain_text")):
    return isinstance(text, dict) and text.get("type") in types and 1 <= len(text.get("text", "")) <= limit

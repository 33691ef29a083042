"""A stand-in for a Teams Workflows webhook. Like the real one, it accepts a bad card and then drops it."""

from tests.support.http import Response, StandIn

CARD_TYPE = "application/vnd.microsoft.card.adaptive"


class FakeTeams(StandIn):
    path = "/workflows/0000/triggers/manual/paths/invoke?sig=StandInSecret"

    def __init__(self, port=0):
        super().__init__(port)
        self.config = {"webhook_url": self.url + self.path}
        self.cards = []  # those that were posted

    def answer(self, request):
        if request.path != self.path or "Authorization" in request.headers:
            return Response(401)
        body = request.json()
        if body.get("type") == "message" and len(request.body) <= 24_000:
            self.cards += [each["content"] for each in body.get("attachments", []) if _is_card(each)]
        return Response(202)


def _is_card(attachment):
    card = attachment.get("content", {})
    return (
        (attachment.get("contentType"), card.get("type")) == (CARD_TYPE, "AdaptiveCard")
        and card.get("version") in ("1.2", "1.3", "1.4")
        and bool(card.get("body"))
    )


def literal_text(card):
    """What the card shows with no Markdown read into it."""
    paragraphs = (element["inlines"] for element in card["body"] if element["type"] == "RichTextBlock")
    return "\n".join("".join(run["text"] for run in runs) for runs in paragraphs)

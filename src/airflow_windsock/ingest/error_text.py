"""Makes an error's text fit to store: without credentials, in characters that a database takes, and short."""

from airflow_windsock.base.credentials import mask_credentials
from airflow_windsock.ingest.snapshot import MAX_ERROR, UNSTORABLE

SEARCHED = 20_000  # characters at each end, far more than are kept: a cut must not part a name from its value
_KEPT = MAX_ERROR // 2 - 25  # at each end, which leaves room for the note between them


def storable(text: str) -> str | None:
    """Keeps both ends of a long one: an error opens with what failed, and often ends with why."""
    skipped = max(0, len(text) - 2 * SEARCHED)
    text = mask_credentials(text[:SEARCHED] + text[SEARCHED + skipped :])
    text = UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text).strip()
    if len(text) <= MAX_ERROR:
        return text or None
    return f"{text[:_KEPT]}\n[… {skipped + len(text) - 2 * _KEPT:,} characters left out …]\n{text[-_KEPT:]}"

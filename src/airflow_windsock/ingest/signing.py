"""Signs a request to the ingest route, with an HMAC of its time and body."""

import hmac
import re

TIME_HEADER = "Windsock-Time"
SIGNATURE_HEADER = "Windsock-Signature"

# A template that nobody filled in, or a value from a tutorial.
_PLACEHOLDER = re.compile(
    r"\$?\{.*\}|<.*>|(temporary|secret|my|your)?[-_ ]?(secret|key)|change[-_ ]?(me|it|this)|none|null",
    re.IGNORECASE,
)


class UnusableKeyError(Exception):
    pass


def derive_key(secret: str | None) -> bytes:
    """Derive a key for ingest alone, so that no signature is valid for anything else that Airflow signs."""
    secret = (secret or "").strip()
    if not secret or _PLACEHOLDER.fullmatch(secret):
        raise UnusableKeyError(
            "the key that signs snapshots is empty or a placeholder. Set [windsock] ingest_key, "
            "or Airflow's secret_key, to the same random value on every machine"
        )
    return hmac.digest(secret.encode(), b"windsock ingest", "sha256")


def sign(key: bytes, sent_at: int, body: bytes) -> str:
    return hmac.digest(key, b"%d.%b" % (sent_at, body), "sha256").hex()

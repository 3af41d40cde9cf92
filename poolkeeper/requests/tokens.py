"""API tokens. Redis holds only their hashes, in `poolkeeper:tokens`: SHA-256 -> Token."""

import hashlib
import secrets
import time

from msgspec import Struct
from msgspec.json import decode

from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger

TOKENS = key("tokens")
ID_LENGTH = 8


class Token(Struct):
    """One that is `calendar_only` opens nothing but the feed, so it can be published in a URL."""

    id: str
    person: str
    created: float
    calendar_only: bool = False


def digest(secret: str) -> str:
    """A token is 256 random bits, so it needs neither salt nor a slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(ledger: Ledger, person: str, by: str, calendar_only: bool = False) -> str:
    secret = f"pk_{secrets.token_urlsafe(32)}"
    hashed, change = digest(secret), ledger.change()
    token = Token(hashed[:ID_LENGTH], person, time.time(), calendar_only)
    change.write_fields(TOKENS, {hashed: token})
    change.record("token", f"issued token {token.id} to {person}", by=by)
    change.commit()
    return secret


def find(ledger: Ledger, secret: str) -> Token | None:
    stored = ledger.redis.hget(TOKENS, digest(secret))
    return decode(stored, type=Token) if stored else None


def held_by(ledger: Ledger, person: str) -> dict[str, Token]:
    """By hash."""
    every = {hashed: decode(text, type=Token) for hashed, text in ledger.redis.hgetall(TOKENS).items()}
    return {hashed: token for hashed, token in every.items() if token.person == person}


def revoke(ledger: Ledger, person: str, by: str, only: str | None = None) -> list[Token]:
    """All of a person's tokens, or `only` the one with that id."""
    chosen = {hashed: token for hashed, token in held_by(ledger, person).items() if only in (None, token.id)}
    change = ledger.change()
    for hashed, token in chosen.items():
        change.write("HDEL", TOKENS, hashed)
        change.record("token", f"revoked token {token.id} of {person}", by=by)
    change.commit()
    return list(chosen.values())

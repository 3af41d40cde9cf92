"""API tokens. Redis holds only their hashes, in `poolkeeper:tokens`: SHA-256 -> Token."""

import hashlib
import secrets
import time

from msgspec import Struct
from msgspec.json import decode

from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.values import Duration, clock

TOKENS = key("tokens")
ID_LENGTH = 8
LIFETIME = Duration(90 * 86400)
LONGEST_WARNING = 14 * 86400


class Token(Struct):
    """One that is `calendar_only` opens nothing but the feed, so it can be published in a URL."""

    id: str
    person: str
    created: float
    calendar_only: bool = False
    expires: float | None = None
    warned: bool = False


def digest(secret: str) -> str:
    """A token is 256 random bits, so it needs neither salt nor a slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(
    ledger: Ledger, person: str, by: str, calendar_only: bool = False, lifetime: float | None = LIFETIME
) -> str:
    secret = f"pk_{secrets.token_urlsafe(32)}"
    hashed, change = digest(secret), ledger.change()
    now = time.time()
    token = Token(
        hashed[:ID_LENGTH], person, now, calendar_only, None if lifetime is None else now + lifetime
    )
    change.write_fields(TOKENS, {hashed: token})
    change.record("token", f"issued token {token.id} to {person}", by=by)
    change.commit()
    return secret


def find(ledger: Ledger, secret: str) -> Token | None:
    stored = ledger.redis.hget(TOKENS, digest(secret))
    token = decode(stored, type=Token) if stored else None
    return token if token and (token.expires is None or time.time() < token.expires) else None


def warn_of_expiry(ledger: Ledger) -> None:
    """Once for each token: two weeks ahead, or for a short-lived one with a quarter of its life left."""
    for hashed, text in ledger.redis.hgetall(TOKENS).items():
        token = decode(text, type=Token)
        if token.expires is None or token.warned:
            continue
        if token.expires - time.time() < min(LONGEST_WARNING, (token.expires - token.created) / 4):
            change, token.warned = ledger.change(), True
            change.expect("HGET", TOKENS, hashed, gives=text)
            change.write_fields(TOKENS, {hashed: token})
            warning = f"Token {token.id} of {token.person} expires at {clock(token.expires)}."
            change.record("token-expires", f"{warning} For a new one: poolkeeper token {token.person}")
            change.commit()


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

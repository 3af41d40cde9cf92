"""Slack and Mattermost as front doors. Their keys in Redis:

chat:seen:DIGEST      a delivery that has been dealt with
chat:proposal:CODE    a Proposal: a request that waits for its own author to confirm it
chat:PLATFORM:cards   hash: run -> Card
chat:PLATFORM:turn    expires when the next message may be sent
"""

from poolkeeper.chat.routes import router

__all__ = ["router"]

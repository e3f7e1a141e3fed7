"""NetBird's management API as of v0.77, with its quirks. It shares no code with the collection."""

from tests.integration.netbird.stand_in.server import TOKEN, NetBird
from tests.integration.netbird.stand_in.validation import Refusal, stored_domain, stored_network

__all__ = ["TOKEN", "NetBird", "Refusal", "stored_domain", "stored_network"]

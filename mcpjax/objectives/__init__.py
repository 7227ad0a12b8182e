"""What a layer is rewarded for. An objective registers itself when its module is imported here."""

from mcpjax.objectives import custom, safety, visits
from mcpjax.objectives.skills import discovery

__all__ = ["custom", "discovery", "safety", "visits"]

"""The device: ranks services from a bundle, with a history and a context that never leave it."""

from edge_runtime.context import Context
from edge_runtime.device import Device
from edge_runtime.edition import Recommendation
from edge_runtime.recommender import Recommender
from protocol.errors import UcwwError
from protocol.service import Service

__all__ = ["Context", "Device", "Recommendation", "Recommender", "Service", "UcwwError"]

"""A device module to a checked bundle, and a bundle to a signed repository. Nothing here knows a particular model."""

import protocol  # noqa: F401  (turns onnxruntime's telemetry off before anything imports it)

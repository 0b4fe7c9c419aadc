"""What the server and the device must agree on: service descriptions, tokens, manifests and limits."""

import os

# onnxruntime reads this when it is first imported. Every package of ours imports this one before it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

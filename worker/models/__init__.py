"""The models: their files, their graphs, and the lanes that run them. Nothing here knows the store."""

import os

# Both libraries report home by default, and read their switch once, when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

"""The channels: each renders a message, sends it and classifies the error. Retrying is the engine's job."""

import pluggy

# Marks a plugin's `windsock_channels` function.
hookimpl = pluggy.HookimplMarker("windsock")

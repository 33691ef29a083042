"""This package holds the channels, such as Slack and email, that deliver messages to receivers.

A channel renders a message, sends it once and classifies any error. The engine does the retrying.
"""

import pluggy

# Marks a plugin's `windsock_channels` function.
hookimpl = pluggy.HookimplMarker("windsock")

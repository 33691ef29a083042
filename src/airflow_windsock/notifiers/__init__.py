"""The channels: each renders a message, sends it and classifies the error. Retrying is the engine's job."""

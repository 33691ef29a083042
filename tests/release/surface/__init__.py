"""Describes the public surface of the installed Windsock, as one fact on each line.

A later release must keep each fact, and may add more. The exception is `X requires Y`, which it may drop,
but not add to an X that was there before.
"""

"""Finds why a task failed, in its error and its log: text in, a reason out, with no I/O.

`registry` is the way in, and `model` has what goes in and comes out. A failing task imports only
`exception_chain` and `noise`, so this module imports nothing.
"""

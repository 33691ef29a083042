"""Finds why a task failed, in its error and its log: text in, a reason out, with no I/O.

Callers use `registry`, with the types in `model`. A failing task imports only
`exception_chain` and `noise`, so this module imports nothing.
"""

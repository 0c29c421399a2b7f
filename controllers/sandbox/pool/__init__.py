"""The pool controller, which runs each SandboxPool's Pods, and the functions that claim those Pods.

This file imports nothing, so that rendering a pool does not load the client.
"""

"""The SandboxEnv controller, which keeps one SandboxPool for each member of an env.

This file imports nothing, so that rendering a pool does not load the client.
"""

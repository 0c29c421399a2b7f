"""The public name of the SandboxEnv controller.

`controllers.sandbox` does not export it, so that rendering a pool does not load the client.
"""

from controllers.sandbox.env.controller import sandbox_kit

__all__ = ["sandbox_kit"]

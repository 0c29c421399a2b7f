"""An API server in memory, behind the transport seam."""

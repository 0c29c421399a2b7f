"""A controller's command line: its flags, its logs and the subcommands that print manifests."""

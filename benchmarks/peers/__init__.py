"""The same work for the kit and its peers, side by side. Contestants import this package, so it imports nothing."""

"""One program for each contestant. Each runs in its own environment, and takes its cues from `cues`."""

"""The record of each sync, the history that keeps the records, and their form as log lines and as spans."""

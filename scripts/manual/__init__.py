"""Builds the manual as a site. The pages are written for a Git host, and are adapted in a copy for Zensical."""

"""Views: kinds whose objects exist only in this process."""

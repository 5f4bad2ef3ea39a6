"""Views of stored results."""

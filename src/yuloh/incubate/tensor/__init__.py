"""Inner paths that libraries import."""

"""Read-only HTTP: metrics and health."""

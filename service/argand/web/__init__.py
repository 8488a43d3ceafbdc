"""Read-only HTTP: metrics, health and the live map."""

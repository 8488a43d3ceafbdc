"""This package groups a map's landmarks into clusters, keeps their ids stable, and describes them."""

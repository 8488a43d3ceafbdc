"""Groups of landmarks, their lasting ids and their profiles."""

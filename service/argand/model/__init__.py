"""The mathematics. The modules here are the published methods, and the packages are what the service runs."""

"""What `ctl`, `feed` and `peek` do on a cluster."""

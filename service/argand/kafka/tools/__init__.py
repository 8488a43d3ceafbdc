"""This package does the Kafka work of `argand ctl`, `argand feed` and `argand peek`."""

"""The Python interface: `StreamMap` for one stream of readings, and `map_table` for a data frame of many machines."""

"""The engine is a closed state machine: readings and commands in, one `Output` out. It has no I/O and no clock."""

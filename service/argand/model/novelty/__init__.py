"""What is normal for each machine, and when it is in alarm. The engine uses only `protocol.py` and the constructor."""

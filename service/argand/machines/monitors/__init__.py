"""A monitor watches each machine for one kind of trouble. It only reports evidence, and opens no incident."""

"""`argand notify`: from the alerts topic to a URL. `events` and `styles` do no I/O."""

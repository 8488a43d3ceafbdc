"""`argand notify` posts the alerts topic to a URL. `events`, `styles`, `lanes` and `schedule` do no I/O."""

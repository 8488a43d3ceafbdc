"""`argand notify` posts the alerts topic to a URL. Its modules `events`, `styles`, `lanes` and `schedule` do no I/O."""

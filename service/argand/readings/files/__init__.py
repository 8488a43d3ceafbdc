"""Tables and JSON Lines as people save them: bytes → lines → cells → readings."""

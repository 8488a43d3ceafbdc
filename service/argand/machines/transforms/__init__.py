"""These modules turn the values of a machine's sensors into the columns that the models learn."""

"""The experiments of Georgiou and Voigt (IJCNN 2013), rerun. This needs the `paper` extra."""

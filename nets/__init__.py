"""Classifiers as TensorFlow graphs with named layers. No files, no attacks."""

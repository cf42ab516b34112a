"""Attacks as TensorFlow graph ops, on any model with logits and named layers."""

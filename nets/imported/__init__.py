"""PyTorch modules as TensorFlow networks, in two halves that never share a process.

`export` needs only PyTorch, `network` only TensorFlow, and `exported` passes between them.
"""

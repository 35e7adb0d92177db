"""Kernels inside PyTorch. Each module here imports it, so the rest of the package imports them only on demand.

A kernel sees memory: an address, a shape and strides. A PyTorch tensor may be more than that, or less. It may have a
history, a tangent or a pending negation, wrap another tensor, or be a tracer's stand-in. PyTorch's dispatcher peels
those layers off one by one, so every call that has any goes through an operator, and reaches the kernel as plain
memory. Calls that have none skip the dispatcher, which costs more than a launch.

    state      tells the two kinds of call apart
    bare       makes an operator for a kernel that was called without one
    operator   registers an operator, with rules from `autograd`, `backward`, `autocast` and `shapes`
"""

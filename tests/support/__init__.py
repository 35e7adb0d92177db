"""What the tests of examples, the GPU tests and the benchmark share."""

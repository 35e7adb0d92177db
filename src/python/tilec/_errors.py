"""What tilec raises and warns of."""


class Error(Exception):
    """The base of tilec's exceptions."""

    def __str__(self) -> str:
        return super().__str__().rstrip()


class CompileError(Error):
    """A file could not be read or compiled. The message holds the compiler's diagnostics."""


class LaunchError(Error):
    """The arguments do not suit the kernel, or the driver refused it."""


class GradientError(Error, RuntimeError):
    """PyTorch asked for a derivative that a kernel does not have."""


class CompileWarning(UserWarning):
    """The compiler's warnings, and any dumps that flags asked for."""

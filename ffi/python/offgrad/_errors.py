"""The two kinds of failure, with the codes of offgrad/status.h."""

FIRST_FATAL = ARGUMENT = 100
SHAPE = 101
MODEL = 103
FORK = 110


class Error(Exception):
    """The call, the model or the machine is wrong. `code` is the library's status."""

    def __init__(self, message: str, code: int = ARGUMENT) -> None:
        super().__init__(message)
        self.code = code


class Rejected(Exception):
    """These parameter values are bad, so a sampler should move on. The object stays usable."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code

"""The exceptions that stand for the C library's statuses."""


class Error(Exception):
    """Anything that the library refuses or fails to do."""


class ArgumentError(Error, ValueError):
    """A wrong call."""


class DataError(Error, ValueError):
    """A file, network or batch that is damaged or does not fit."""


class FileError(Error, OSError):
    """The system refused to read or write."""


class OutOfMemoryError(Error, MemoryError):
    """Memory ran out, on the host or the GPU."""


class DeviceError(Error, RuntimeError):
    """There is no such device, or it failed."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but not something that lacenet does."""


class DivergedError(Error, ArithmeticError):
    """The loss or a gradient is no longer finite."""


class CancelledError(Error):
    """Another thread cancelled the session's call."""


BY_STATUS: dict[int, type[BaseException]] = {
    1: ArgumentError,
    2: DataError,
    3: FileError,
    4: OutOfMemoryError,
    5: DeviceError,
    6: UnsupportedError,
    7: DivergedError,
    8: KeyboardInterrupt,
}

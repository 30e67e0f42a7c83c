"""One exception for each way in which a call can fail. Its text is the library's message."""


class Error(RuntimeError):
    """The base of all of Tutti's exceptions."""


class ArgumentError(Error, ValueError):
    """The call was refused, and wrote nothing."""


class StartError(Error):
    """The job could not start, because of a setting, the launcher or the network."""


class ResourceError(Error):
    """Memory or descriptors ran out."""


class MismatchError(Error):
    """Ranks disagree about a call."""


class PeerError(Error):
    """Another rank refused the call, or left without making it."""


class TimedOutError(Error, TimeoutError):
    """The call has stood still for as long as the communicator's timeout."""


class AbortedError(Error):
    """A rank aborted or shrank the communicator, or was interrupted in a blocking call."""


class LostError(Error):
    """A rank has died, or cannot be reached."""


class PendingError(Error, TimeoutError):
    """The wait is over, but its request goes on."""


class CancelledError(Error):
    """The receive was cancelled before a message had matched it."""


_BY_STATUS = dict(enumerate(
    [ArgumentError, StartError, StartError, StartError, ResourceError, MismatchError, PeerError, TimedOutError,
     AbortedError, LostError, PendingError, CancelledError], start=1))


def error_for(status: int, text: str) -> Error:
    return _BY_STATUS.get(status, Error)(text)

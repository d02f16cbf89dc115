"""The errors that users see. No message holds patient data."""


class UserError(Exception):
    """Something the user can put right. The message is one line that says what happened and what to do."""


class PeerError(Exception):
    """A peer did not do what was asked."""


class DeviceError(UserError):
    """The networks cannot run on the device. That is no fault of a study, so work waits."""


class DatabaseError(UserError):
    """The database cannot be reached."""


class DamagedError(UserError):
    """What is stored of one study cannot be read."""

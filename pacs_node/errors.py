"""The error that users see."""


class UserError(Exception):
    """Something the user can put right. The message is one line that says what happened and what to do."""

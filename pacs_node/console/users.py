"""Who may use the console, and who is logged in."""

import re
import secrets
import time
from dataclasses import dataclass

from flask_login import UserMixin
from sqlalchemy import delete, select, update
from werkzeug.security import check_password_hash, generate_password_hash

from monai_bundle.interface import digest

from ..database.store import Store
from ..database.tables import Login, User
from ..errors import UserError

MIN_PASSWORD_CHARACTERS = 12
IDLE_SECONDS = 30 * 60
NOTED_SECONDS = 30
"""How exactly the time of a login's last request is kept."""


@dataclass(eq=False)
class LoggedIn(UserMixin):
    name: str
    token: str

    def get_id(self) -> str:
        """What the cookie holds. It opens nothing once the login has ended on the server."""
        return self.token


class Users:
    def __init__(self, store: Store) -> None:
        self.store = store

    def names(self) -> list[str]:
        with self.store.reading() as session:
            return list(session.scalars(select(User.name)))

    def set_password(self, name: str, password: str) -> None:
        """Add a user, or change their password and end their logins."""
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise UserError("A user name is up to 64 letters, digits, dots, dashes or @.")
        if len(password) < MIN_PASSWORD_CHARACTERS:
            raise UserError(f"A password needs at least {MIN_PASSWORD_CHARACTERS} characters.")
        user = User(name=name, password_hash=generate_password_hash(password))
        with self.store.writing("users") as session:
            session.merge(user)
            session.execute(delete(Login).where(Login.user_name == name))
        self.store.spool.audit("user_set", user=name)

    def remove(self, name: str) -> None:
        if name not in self.names():
            raise UserError(f"There is no user '{name}'.")
        with self.store.writing("users") as session:
            session.execute(delete(User).where(User.name == name))
        self.store.spool.audit("user_removed", user=name)

    def log_in(self, name: str, password: str) -> LoggedIn | None:
        """None if the name or the password is wrong."""
        with self.store.reading() as session:
            hashes = {user.name: user.password_hash for user in session.scalars(select(User))}
        # An unknown name is checked against some hash too, so that the time taken does not give names away.
        checked = hashes.get(name) or next(iter(hashes.values()), None)
        if not checked or not check_password_hash(checked, password) or name not in hashes:
            return None
        token = secrets.token_hex(32)
        with self.store.writing("users") as session:
            session.execute(delete(Login).where(Login.seen_at < time.time() - IDLE_SECONDS))
            session.add(Login(token_digest=digest(token), user_name=name, seen_at=time.time()))
        return LoggedIn(name, token)

    def by_token(self, token: str) -> LoggedIn | None:
        """The user of a login that has not ended, whose idle time starts anew."""
        with self.store.reading() as session:
            login = session.get(Login, digest(token))
        if login is None or (idle_seconds := abs(time.time() - login.seen_at)) > IDLE_SECONDS:
            return None
        if idle_seconds > NOTED_SECONDS:
            with self.store.writing("users") as session:
                session.execute(update(Login).where(Login.token_digest == digest(token)).values(seen_at=time.time()))
        return LoggedIn(login.user_name, token)

    def log_out(self, token: str) -> None:
        with self.store.writing("users") as session:
            session.execute(delete(Login).where(Login.token_digest == digest(token)))

"""Who may use the console."""

import json
import re
from dataclasses import dataclass

from flask_login import UserMixin
from werkzeug.security import check_password_hash, generate_password_hash

from ..digests import digest
from ..errors import UserError
from ..spool.layout import Spool

MIN_PASSWORD_CHARACTERS = 12


@dataclass(eq=False)
class User(UserMixin):
    name: str
    password_hash: str

    def get_id(self) -> str:
        """What a session holds. It changes with the password, which ends the user's sessions."""
        return digest(self.name, self.password_hash)


class Users:
    def __init__(self, spool: Spool) -> None:
        self.spool, self.path = spool, spool.root / "users.json"

    def read(self) -> dict[str, str]:
        return json.loads(self.path.read_bytes()) if self.path.exists() else {}

    def set_password(self, name: str, password: str) -> None:
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise UserError("A user name is up to 64 letters, digits, dots, dashes or @.")
        if len(password) < MIN_PASSWORD_CHARACTERS:
            raise UserError(f"A password needs at least {MIN_PASSWORD_CHARACTERS} characters.")
        self._write(self.read() | {name: generate_password_hash(password)})
        self.spool.audit("user_set", user=name)

    def remove(self, name: str) -> None:
        users = self.read()
        if not users.pop(name, None):
            raise UserError(f"There is no user '{name}'.")
        self._write(users)
        self.spool.audit("user_removed", user=name)

    def authenticate(self, name: str, password: str) -> User | None:
        users = self.read()
        # An unknown name is checked against some hash too, so that the time taken does not give names away.
        right = any(check_password_hash(users.get(name, other), password) for other in list(users.values())[:1])
        return User(name, users[name]) if right and name in users else None

    def by_session(self, session_id: str) -> User | None:
        return next((user for item in self.read().items() if (user := User(*item)).get_id() == session_id), None)

    def _write(self, users: dict[str, str]) -> None:
        self.spool.write(self.path, json.dumps(users, indent=1).encode())

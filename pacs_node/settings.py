"""The node's settings. docs/settings.md is their reference."""

import re
import ssl
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    IPvAnyAddress,
    IPvAnyNetwork,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from monai_bundle.interface import Verdict, digest

Output = Literal["sr", "enhanced_sr", "basic_text_sr", "key_image", "segmentation"]
LOOPBACK = ip_address("127.0.0.1")
PEER = re.compile(r"(?P<aet>.+)@\[?(?P<host>[^@\[\]]+)\]?:(?P<port>\d+)")


def _check_ae_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title.strip()):
        raise ValueError("an AE title is 1 to 16 ASCII characters, with no backslash")
    return title.strip()


AeTitle = Annotated[str, AfterValidator(_check_ae_title)]
Port = Annotated[int, Field(ge=1, le=65535)]
Span = Annotated[float, Field(ge=0, le=1e7)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Destination(Section):
    name: str = Field(min_length=1)
    aet: AeTitle | None = None
    host: str | None = None
    port: Port | None = None
    tls: bool = False
    url: HttpUrl | None = None
    token: SecretStr | None = None
    outputs: tuple[Output, ...] = Field(default=("sr", "key_image"), min_length=1)
    verdicts: tuple[Verdict, ...] = get_args(Verdict)
    all_senders: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_address(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if not (match := PEER.fullmatch(value.strip())):
            raise ValueError(f"'{value}' is not of the form AET@HOST:PORT")
        return {"name": match[0], **match.groupdict()}

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        dicom = (self.aet, self.host, self.port)
        if any(dicom) if self.url else not all(dicom):
            raise ValueError("give either aet, host and port, or a DICOMweb url")
        if self.url and self.url.scheme != "https" and self.url.host not in ("localhost", "127.0.0.1", "[::1]"):
            raise ValueError("a url off this machine must start with https://")
        if sum(output.endswith("sr") for output in self.outputs) > 1:
            raise ValueError("outputs may hold only one of sr, enhanced_sr and basic_text_sr")
        return self


class Sender(Section):
    aet: AeTitle
    address: IPvAnyNetwork
    quiet_seconds: Span | None = None
    send_to: tuple[str, ...] | None = None

    @property
    def key(self) -> str:
        """How the spool's file names refer to this entry."""
        return digest(self.aet)[:8] + digest(str(self.address))[:8]


class Tls(Section):
    certificate: FilePath | None = None
    key: FilePath | None = None
    authorities: FilePath | None = None
    listen: bool = False

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("certificate and key go together")
        if self.listen and not (self.certificate and self.authorities):
            raise ValueError("listen needs certificate, key and authorities")
        try:
            if self.certificate or self.authorities:
                self.context(ssl.Purpose.SERVER_AUTH)
        except OSError as error:
            raise ValueError(f"the files must be readable PEM, and the key that of the certificate ({error})") from None
        return self

    def context(self, purpose: ssl.Purpose) -> ssl.SSLContext:
        """TLS 1.2 or later, and the peer must show a certificate from one of the authorities."""
        context = ssl.create_default_context(purpose, cafile=self.authorities)
        context.verify_mode = ssl.CERT_REQUIRED
        if self.certificate:
            context.load_cert_chain(self.certificate, self.key)
        return context


class Limits(Section):
    object_mb: PositiveInt = 2048
    study_images: PositiveInt = 20_000
    associations: PositiveInt = 64
    idle_seconds: PositiveFloat = 600
    min_free_mb: Annotated[int, Field(ge=0)] = 1024
    analysis_seconds: PositiveFloat = 300
    zip_mb: PositiveInt = 8192
    zip_files: PositiveInt = 100_000


class Retention(Section):
    images_days: Span = 7
    out_of_scope_days: Span = 1
    set_aside_days: Span = 30
    reports_days: Span = 30
    kept_days: Span = 180
    records_days: Span = 730
    audit_days: Span = 2190


class Deliveries(Section):
    timeout_seconds: PositiveFloat = 30
    first_retry_seconds: PositiveFloat = 5
    longest_retry_seconds: PositiveFloat = 300
    overdue_seconds: PositiveFloat = 3600


class Console(Section):
    host: IPvAnyAddress = LOOPBACK
    port: Port = 8112
    certificate: FilePath | None = None
    key: FilePath | None = None

    @model_validator(mode="after")
    def _is_private(self) -> Self:
        if bool(self.certificate) != bool(self.key) or not (self.certificate or self.host.is_loopback):
            raise ValueError("off loopback the console needs both certificate and key")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PACS_NODE_", env_nested_delimiter="__", extra="forbid", frozen=True)

    aet: AeTitle = "BRAINAI"
    host: IPvAnyAddress | None = None
    port: Port = 11112
    data_dir: Path = user_data_path("pacs-node")
    quiet_seconds: Span = 600
    bundle: Path | None = None
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    min_age_years: Span = 18
    database_url: SecretStr | None = None
    senders: tuple[Sender, ...] = ()
    destinations: tuple[Destination, ...] = ()
    tls: Tls = Tls()
    limits: Limits = Limits()
    retention: Retention = Retention()
    delivery: Deliveries = Deliveries()
    console: Console | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.host and not self.host.is_loopback and not self.senders:
            raise ValueError(f"listening on {self.host} needs a list of allowed senders: add [[senders]] entries")
        if self.database_url and not self.database_url.get_secret_value().startswith("postgres"):
            raise ValueError("database_url must be a postgresql:// URL; leave it out to use SQLite")
        names = [destination.name for destination in self.destinations]
        if len(set(names)) < len(names):
            raise ValueError("two destinations have the same name")
        for sender in self.senders:
            if unknown := [name for name in sender.send_to or () if not self.destination(name)]:
                raise ValueError(f"sender {sender.aet} sends to '{unknown[0]}', which is no destination's name")
        return self

    @property
    def listen_address(self) -> str:
        """Loopback until a sender on another machine is listed."""
        if self.host:
            return str(self.host)
        return str(LOOPBACK) if all(sender.address.is_loopback for sender in self.senders) else "0.0.0.0"

    def sender(self, key: str) -> Sender | None:
        """The entry that a file came under, even if its address has been edited since."""
        same_title = [sender for sender in self.senders if sender.key[:8] == key[:8]]
        return next((s for s in same_title if s.key == key or len(same_title) == 1), None)

    def destination(self, name: str) -> Destination | None:
        """The destination of that name, or the one that a sender's entry spells out as AET@HOST:PORT."""
        named = next((destination for destination in self.destinations if destination.name == name), None)
        spelled_out = PEER.fullmatch(name) and any(name in (sender.send_to or ()) for sender in self.senders)
        return named or (Destination.model_validate(name) if spelled_out else None)

    @property
    def all_destinations(self) -> list[Destination]:
        """The named ones, and those that senders spell out."""
        names = [d.name for d in self.destinations] + [name for s in self.senders for name in s.send_to or ()]
        return [destination for name in dict.fromkeys(names) if (destination := self.destination(name))]

"""Makes the cluster's authority, its members' certificates, and the list of those revoked.

They do not expire. The list of members decides who is trusted, so a date could only stop a cluster
that is in order, or a host whose clock is wrong.
"""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from appliance.cluster.identity import Host, Identity

_FIRST = datetime(2000, 1, 1, tzinfo=UTC)
_NO_END = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # RFC 5280, 4.1.2.5


def new_key() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(Encoding.PEM, form, serialization.NoEncryption()).decode()


def _private(pem: str) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem.encode(), None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("the key is not on an elliptic curve")
    return key


def _public(pem: str) -> ec.EllipticCurvePublicKey:
    key = serialization.load_pem_public_key(pem.encode())
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise ValueError("the key is not on an elliptic curve")
    return key


def public_part(key: str) -> str:
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return _private(key).public_key().public_bytes(Encoding.PEM, form).decode()


def _loaded(certificate: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(certificate.encode())


def fingerprint(certificate: str) -> str:
    return _loaded(certificate).fingerprint(hashes.SHA256()).hex()


def first_of(certificates: str) -> str:
    """The one that `fingerprint` is of, without any that follow it."""
    return _loaded(certificates).public_bytes(Encoding.PEM).decode()


def serial(certificate: str) -> int:
    return _loaded(certificate).serial_number


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePublicKey, is_authority: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(_FIRST)
        .not_valid_after(_NO_END)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), True)
        .add_extension(usage, True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), False)
    )


@dataclass(frozen=True, repr=False)
class Authority:
    certificate: str
    key: str

    @classmethod
    def new(cls, cluster: str) -> "Authority":
        key, name = new_key(), _name(f"Tandem cluster {cluster}")
        draft = _draft(name, _private(key).public_key(), is_authority=True).issuer_name(name)
        signed = draft.sign(_private(key), hashes.SHA256())
        return cls(signed.public_bytes(Encoding.PEM).decode(), key)

    @classmethod
    def of(cls, own: Identity) -> "Authority":
        return cls(own.authority.read_text(), own.authority_key.read_text())

    def certify(self, host: Host, public_key: str) -> str:
        key = _private(self.key)
        address = x509.IPAddress(ipaddress.ip_address(host.address))
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
        draft = (
            _draft(_name(host.name), _public(public_key), is_authority=False)
            .issuer_name(_loaded(self.certificate).subject)
            .add_extension(x509.SubjectAlternativeName([address]), False)
            .add_extension(x509.ExtendedKeyUsage(uses), False)
            .add_extension(issuer, False)
        )
        return draft.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()

    def revocations(self, serials: Iterable[int]) -> bytes:
        """A CRL, in DER."""
        draft = (
            x509.CertificateRevocationListBuilder()
            .issuer_name(_loaded(self.certificate).subject)
            .last_update(_FIRST)
            .next_update(_NO_END)
        )
        for each in serials:
            entry = x509.RevokedCertificateBuilder().serial_number(each).revocation_date(_FIRST)
            draft = draft.add_revoked_certificate(entry.build())
        return draft.sign(_private(self.key), hashes.SHA256()).public_bytes(Encoding.DER)

"""Whom a TLS target trusts, how it proves itself, and what a refusal means."""

import os
import ssl

_EXPIRED, _NOT_YET_VALID = 10, 9
_OTHER_NAME = (62, 64)
_UNKNOWN_ISSUER = (2, 18, 19, 20, 21)
"""OpenSSL's X509_V_ERR codes."""


def context(ca: str, certificate: str, key: str) -> ssl.SSLContext:
    """Each is in PEM, or empty. A ValueError says which is wrong, and never quotes it."""
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    made.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        if ca:
            made.load_verify_locations(cadata=ca.encode("ascii", "ignore").decode())
        else:
            made.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise ValueError("ca: it is not a certificate in PEM") from None
    if certificate:
        with os.fdopen(os.memfd_create("client"), "wb") as file:  # ssl reads keys only from files
            file.write(f"{certificate}\n{key}\n".encode("ascii", "ignore"))
            file.flush()
            try:
                made.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password=lambda: "")
            except ssl.SSLError:
                raise ValueError(
                    "the client certificate and the client key are not a certificate and its "
                    "unencrypted key, in PEM"
                ) from None
    return made


def explain(error: ssl.SSLError, name: str) -> str:
    """Follows the collector's address."""
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _OTHER_NAME:
            return f"has a certificate that is not for {name}. Give the name that it is for"
        if error.verify_code in _UNKNOWN_ISSUER:
            return "has a certificate that no trusted CA signed. Give the certificate of its CA"
        if error.verify_code in (_EXPIRED, _NOT_YET_VALID):
            return "has a certificate that is out of date. Renew it, or set this host's clock"
        return f"has a certificate that cannot be trusted: {error.verify_message}"
    reason = (getattr(error, "reason", None) or "unknown error").lower().replace("_", " ")
    if "alert" in reason and any(word in reason for word in ("certificate", "unknown ca")):
        return f"wants a client certificate that it trusts ({reason})"
    if reason in ("wrong version number", "record layer failure", "packet length too long"):
        return "does not speak TLS. Check the port and the protocol"
    return f"could not agree on TLS ({reason})"

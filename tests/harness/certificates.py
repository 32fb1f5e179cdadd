"""A certificate authority of the test's own. Everything is PEM text."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def distinguished(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


class Authority:
    def __init__(self, name: str = "authority") -> None:
        self.name = name
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self.sign(name, self.key, x509.BasicConstraints(ca=True, path_length=None))

    def sign(self, name: str, key: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType) -> str:
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        draft = x509.CertificateBuilder(
            issuer_name=distinguished(self.name),
            subject_name=distinguished(name),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - day,
            not_valid_after=now + day,
        )
        signed = draft.add_extension(extension, critical=False).sign(self.key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM).decode()

    def issue(self, *hosts: str, password: str | None = None) -> dict[str, str]:
        """The files of a TLS Secret that is good for these names or addresses. A password encrypts its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        lock = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
        files = {
            "ca.crt": self.certificate,
            "tls.crt": self.sign(hosts[0], key, x509.SubjectAlternativeName(map(alternative_name, hosts))),
            "tls.key": key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock).decode(),
        }
        return files | ({"password": password} if password else {})

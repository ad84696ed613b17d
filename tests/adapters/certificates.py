"""A private authority, and what it signs for 127.0.0.1."""

import subprocess

from tests.servers.process import HOST, program


class Certificates:
    """PEM files. `cert` and `key` serve a server or a client; `stranger` is an authority that signed nothing."""

    KEY_PASSWORD = "key-hunter2"

    def __init__(self, folder, name=f"IP:{HOST}"):
        self.ca, self.stranger, self.cert, self.key, self.locked_key, self.key_and_cert = (
            folder / f"{name}.pem" for name in ("ca", "stranger", "cert", "key", "locked-key", "key-and-cert")
        )
        for authority in (self.ca, self.stranger):
            _issue(authority, authority.with_suffix(".key"))  # with no key usage, which strict checking demands
        _issue(
            self.cert,
            self.key,
            *("-CA", self.ca, "-CAkey", self.ca.with_suffix(".key")),
            *("-addext", f"subjectAltName={name}", "-addext", "basicConstraints=CA:FALSE"),
        )
        _openssl("pkey", "-in", self.key, "-out", self.locked_key, "-aes256", "-passout", f"pass:{self.KEY_PASSWORD}")
        self.key_and_cert.write_text(self.key.read_text() + self.cert.read_text())


def _issue(cert, key, *options):
    new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key)
    _openssl("req", "-x509", *new_key, "-out", cert, "-subj", f"/CN={cert.stem}", "-days", "2", *options)


def _openssl(*arguments):
    subprocess.run([program("openssl"), *arguments], check=True, capture_output=True)

"""TLS as every adapter uses it."""

import re
import ssl
from pathlib import Path

from pydantic import SecretStr

from armwise.errors import ArmwiseError

# Python 3.13 turned this flag on. It refuses authorities that Java, librdkafka and curl accept, such as one made by a
# plain `openssl req -x509`. The chain and the host name are checked without it.
RELAXED_FLAG = ssl.VERIFY_X509_STRICT


def tls_context(
    variables: str,
    ca_file: Path | None,
    cert_file: Path | None = None,
    key_file: Path | None = None,
    key_password: SecretStr | None = None,
) -> ssl.SSLContext:
    """`variables` is the prefix of the environment variables that name these files."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            # Given None, OpenSSL would ask for the password on the terminal.
            context.load_cert_chain(cert_file, key_file, key_password.get_secret_value() if key_password else "")
    except OSError:
        raise ArmwiseError(
            f"cannot load the TLS files; check that {variables}_CA_FILE, _CERT_FILE and _KEY_FILE are readable "
            f"PEM files, that the key is the certificate's, and {variables}_KEY_PASSWORD"
        ) from None
    context.verify_flags &= ~RELAXED_FLAG
    return context


def openssl_reason(error: BaseException) -> str:
    """OpenSSL's words for a refusal, in brackets after a space. The clients pass them on only inside their own."""
    found = re.search(r"\[SSL: \w+\] (?:certificate verify failed: )?(.{1,200}?) \(_ssl\.c", str(error))
    return f" ({found[1]})" if found else ""

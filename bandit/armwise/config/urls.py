"""The URLs of the HTTP services that armwise calls."""

from urllib.parse import urlsplit


def plain_http_url(url: str) -> str:
    """Errors show these URLs, so they must not hold a password."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "," in parts.netloc:
        raise ValueError("write one URL that starts with https:// or http://")
    if "@" in parts.netloc:
        raise ValueError("leave credentials out of the URL, and give them as environment variables")
    return url

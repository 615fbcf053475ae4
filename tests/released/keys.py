"""The private keys of the stored fleet. They follow from their names, so none is committed."""

import hashlib

from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def seed(name):
    return hashlib.sha256(f"released fixture: {name}".encode()).digest()


def signing_key(name):
    return ed25519.Ed25519PrivateKey.from_private_bytes(seed(f"{name} signs"))


def tls_key(name):
    return ec.derive_private_key(int.from_bytes(seed(f"{name} connects")[:31]), ec.SECP256R1())


def pem(key):
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def fleet_secrets():
    """The files that are left out of the fleet's folder and of its backup."""
    return {
        "keys/ca.key": pem(tls_key("ca")),
        "keys/release.key": pem(signing_key("coordinator")),
        "keys/coordinator.key": pem(tls_key("coordinator")),
        "keys/web-password": seed("web password").hex().encode() + b"\n",
        "keys/metrics-token": seed("metrics token").hex().encode() + b"\n",
        "broker/broker.key": pem(tls_key("broker")),
    }


def device_secrets(name):
    """The files that are left out of an agent's `identity` folder."""
    return {"device.key": pem(tls_key(name)), "signing.key": pem(signing_key(name))}


def write_secrets(folder, secrets):
    for name, content in secrets.items():
        (folder / name).parent.mkdir(0o700, exist_ok=True)
        (folder / name).touch(0o600)
        (folder / name).write_bytes(content)

"""A session with one OPC UA server. Its coroutines run on the driver's loop.

The agent makes its own certificate when it first needs one. It keeps the certificate that a server first shows, and
from then on talks only to a server that holds that one's key.
"""

import asyncio
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from asyncua import Client, ua
from asyncua.crypto import cert_gen, security_policies, uacrypto
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from edge_agent.drivers.driver import DriverError
from edge_agent.drivers.opcua.settings import OpcServer
from stoker.files import make_folder, write_atomic

CERTIFICATE_DAYS = 20 * 365  # each new one must be trusted on the server by hand
CONNECT_S = 10.0
SESSION_MS = 60_000  # a PLC has few sessions, and that of a killed agent lasts this long
_MODES = {"encrypt": ua.MessageSecurityMode.SignAndEncrypt, "sign": ua.MessageSecurityMode.Sign}
_POLICIES = (
    security_policies.SecurityPolicyAes256Sha256RsaPss,
    security_policies.SecurityPolicyAes128Sha256RsaOaep,
    security_policies.SecurityPolicyBasic256Sha256,
)


class Session:
    def __init__(self, server: OpcServer, password: str | None) -> None:
        self._server, self._password, self._folder = server, password, Path(server.certificates)
        self._connecting: asyncio.Task[Client] | None = None

    async def client(self) -> Client:
        """Connecting goes on in the background if the caller cannot wait for it."""
        self._connecting = self._connecting or asyncio.create_task(self._connect())
        try:
            return await asyncio.shield(self._connecting)
        except Exception:
            self._connecting = None
            raise

    async def drop(self) -> None:
        """End a session that is up, so that the next request makes a new one."""
        if (connecting := self._connecting) and connecting.done():
            self._connecting = None
            with suppress(Exception):  # the connection may be in any state
                client = connecting.result()
                try:
                    await asyncio.wait_for(client.disconnect(), 0.5)
                finally:
                    client.disconnect_socket()

    async def _connect(self) -> Client:
        server, client = self._server, Client(self._server.address, CONNECT_S, watchdog_intervall=CONNECT_S)
        client.name = client.description = "Stoker"
        client.session_timeout = SESSION_MS
        if server.username:
            client.set_user(server.username)
            client.set_password(self._password or "")
        try:
            if server.security != "none":
                await self._secure(client, _MODES[server.security])
            await client.connect()
        except ua.UaStatusCodeError as error:
            raise DriverError(self._why_refused(type(error).__name__)) from error
        return client

    async def _secure(self, client: Client, mode: ua.MessageSecurityMode) -> None:
        endpoints = await client.connect_and_get_server_endpoints()
        offered = {each.SecurityPolicyUri: each for each in endpoints if each.SecurityMode == mode}
        if not (policy := next((each for each in _POLICIES if each.URI in offered), None)):
            raise DriverError(
                f'the server offers no current policy for security = "{self._server.security}"; '
                'enable one there, or on a closed network set security = "none"'
            )
        certificate, key = await asyncio.to_thread(own_certificate, self._folder, "client")
        names = x509.load_der_x509_certificate(certificate.read_bytes()).extensions
        alternatives = names.get_extension_for_class(x509.SubjectAlternativeName).value
        client.application_uri = alternatives.get_values_for_type(x509.UniformResourceIdentifier)[0]
        shown, url = offered[policy.URI].ServerCertificate, urlsplit(self._server.address)
        if not (kept := self._folder / f"server-{url.hostname}-{url.port}.der").exists():
            write_atomic(kept, uacrypto.x509_from_der(shown).public_bytes(Encoding.DER), 0o644)
        if not shown.startswith(kept.read_bytes()):  # the certificates of its CAs may follow
            raise DriverError(f"the server's certificate is not the one in {kept}; if it was renewed, delete that file")
        await client.set_security(policy, certificate, key, server_certificate=str(kept), mode=mode)

    def _why_refused(self, code: str) -> str:
        if "Certificate" in code or code == "BadSecurityChecksFailed":
            return (
                f"the server does not trust this agent ({code}); add {self._folder / 'client.der'} to its trusted list"
            )
        if "User" in code or "Identity" in code:
            return f"the server refuses the login ({code}); check `username` and `password_file`"
        return f"the server refuses the session: {code}"


def own_certificate(folder: Path, name: str) -> tuple[Path, Path]:
    """The files of a self-signed certificate and of its key, which are made if they are not there."""
    certificate, key = folder / f"{name}.der", folder / f"{name}-key.pem"
    if not (certificate.exists() and key.exists()):
        host, private = socket.gethostname(), cert_gen.generate_private_key()
        names = [x509.UniformResourceIdentifier(f"urn:{host}:stoker:{name}"), x509.DNSName(host)]
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
        made = cert_gen.generate_self_signed_app_certificate(private, "Stoker", {}, names, uses, CERTIFICATE_DAYS)
        for each in (folder.parent, folder):
            make_folder(each)
        write_atomic(key, cert_gen.dump_private_key_as_pem(private))
        write_atomic(certificate, made.public_bytes(Encoding.DER), 0o644)
    return certificate, key

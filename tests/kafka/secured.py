"""One broker with a listener for each kind of security, an authorizer, and certificates made on the spot."""

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.certificates import make_certificate
from tests.kafka.broker import HOST, LocalKafka, free_port, require
from tests.kafka.harness import wait_for

PASSWORD = "correct-horse-7"
ROOT, SERVICE = "root", "service"  # the first is a superuser, and the second has only what a test grants
PROTOCOLS = {"TLS": "SSL", "MUTUAL": "SSL", "MISNAMED": "SSL", "LOGIN": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}
MODULES = "org.apache.kafka.common.security"


class SecuredKafka(LocalKafka):
    """Its plaintext listener, on which everyone is a superuser, is for setting tests up."""

    def __init__(self, data):
        require("openssl")
        super().__init__(data)
        for authority in ("ca", "other-ca"):
            make_certificate(data, authority)
        make_certificate(data, "broker", "ca", f"subjectAltName=IP:{HOST}")
        make_certificate(data, ROOT, "ca")
        make_certificate(data, "stranger", "other-ca")
        (data / "broker.pem").write_text((data / "broker.key").read_text() + (data / "broker.crt").read_text())

        self.listeners = {"PLAINTEXT": self.address} | {name: f"{HOST}:{free_port()}" for name in PROTOCOLS}
        advertised = self.listeners | {"MISNAMED": self.listeners["MISNAMED"].replace(HOST, "localhost")}
        protocols = PROTOCOLS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        plain = f'{MODULES}.plain.PlainLoginModule required user_{ROOT}="{PASSWORD}" user_{SERVICE}="{PASSWORD}";'
        scram = f"{MODULES}.scram.ScramLoginModule required;"
        self.properties = {
            "listeners": ",".join(f"{name}://{address}" for name, address in self.listeners.items()),
            "advertised.listeners": ",".join(f"{name}://{address}" for name, address in advertised.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": data / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": data / "ca.crt",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.login.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.login.plain.sasl.jaas.config": plain,
            "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.bare.sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.bare.scram-sha-256.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{ROOT};User:CN={ROOT}",
        }

    def __enter__(self):
        super().__enter__()
        self.admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        return self

    def add_scram_passwords(self):
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            credential = UserScramCredentialUpsertion(ROOT, ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
            self.admin.alter_user_scram_credentials([credential])[ROOT].result()
        self.set_rights([("BROKER", "kafka-cluster", "LITERAL", "DESCRIBE", "ALLOW")])  # applied after the passwords

    def set_rights(self, rules):
        """Replace the service's ACLs with rules of (kind, name, pattern, operation, ALLOW or DENY)."""
        everything = AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
        self.admin.delete_acls([everything])[everything].result()
        wanted = {AclBinding(*rule[:3], f"User:{SERVICE}", "*", *rule[3:]) for rule in rules}
        for created in self.admin.create_acls(list(wanted)).values():
            created.result()
        wait_for(lambda: set(self.admin.describe_acls(everything).result()) == wanted, "the ACLs")

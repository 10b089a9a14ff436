"""A broker set up by certs-dev, and further certificates from the same CA."""

import re
import ssl

import pika

from support.process import REPOSITORY, run
from support.sockets import dial

CLIENT = "extendedKeyUsage=clientAuth"
AUTHORITY = "basicConstraints=critical,CA:true\nkeyUsage=keyCertSign,cRLSign"
EC_KEY = ("ec", "-pkeyopt", "ec_paramgen_curve:P-256")

CA_CONFIG = """\
[ca]
default_ca = own
[own]
database = {0}/index
crlnumber = {0}/crlnumber
new_certs_dir = {0}
serial = {0}/serial
rand_serial = yes
unique_subject = no
default_md = sha256
default_days = 1
default_crl_days = 1
policy = any
[any]
organizationName = optional
commonName = optional
"""


class Certificates:
    def __init__(self, directory):
        self.directory = directory
        self.make()
        (directory / "index").touch()
        (directory / "crlnumber").write_text("01\n")
        (directory / "ca.cnf").write_text(CA_CONFIG.format(directory))

    def __getitem__(self, file):
        return str(self.directory / file)

    def make(self):
        run([REPOSITORY / "certs-dev/make", self.directory])

    def settings(self, lines=""):
        """The configuration that certs-dev wrote, on free ports."""
        written = (self.directory / "rabbitmq.conf").read_text()
        return re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1:0", written) + lines

    def issue(self, name, subject=None, extensions=CLIENT, by="ca", key=EC_KEY, options=()):
        """Writes NAME.pem and NAME.key."""
        request = ["-utf8", "-subj", subject or f"/CN={name}", "-out", self["request"]]
        new_key = ["-newkey", *key, "-nodes", "-keyout", self[f"{name}.key"]]
        run(["openssl", "req", "-new", *new_key, *request])
        if extensions:
            (self.directory / "extensions").write_text(extensions)
            options = [*options, "-extfile", self["extensions"]]
        self.ca("-notext", "-in", self["request"], "-out", self[f"{name}.pem"], *options, by=by)
        return name

    def revoke(self, name):
        self.ca("-revoke", self[f"{name}.pem"])

    def publish_list(self, *options):
        (self.directory / "crl").mkdir(exist_ok=True)
        self.ca("-gencrl", "-out", self["crl/ca.r0"], *options)

    def ca(self, *options, by="ca"):
        signer = ["-cert", self[f"{by}.pem"], "-keyfile", self[f"{by}.key"]]
        run(["openssl", "ca", "-batch", "-config", self["ca.cnf"], *signer, *options])

    def context(self, client=None, newest=ssl.TLSVersion.TLSv1_3):
        context = ssl.create_default_context(cafile=self["ca.pem"])
        context.maximum_version = newest
        if client:
            context.load_cert_chain(self[f"{client}.pem"], self[f"{client}.key"])
        return context


def dial_tls(address, context):
    return context.wrap_socket(dial(address), server_hostname="localhost")


def connect_amqp(warren, context, credentials=None):
    """Logs in by certificate unless there are credentials."""
    parameters = pika.ConnectionParameters(
        *warren.listeners["amqp/ssl"],
        credentials=credentials or pika.credentials.ExternalCredentials(),
        ssl_options=pika.SSLOptions(context, "localhost"),
    )
    return pika.BlockingConnection(parameters)

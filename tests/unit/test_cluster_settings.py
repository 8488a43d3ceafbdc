import click
import pytest
from click.testing import CliRunner
from pydantic import ValidationError

from argand.cli.options import options
from argand.kafka.client.security import security_arguments
from argand.kafka.ports import Refused
from argand.kafka.settings import ClusterSettings

LOGIN = ["--sasl-mechanism=PLAIN", "--sasl-username=ada"]
SECRET = {"ARGAND_SASL_PASSWORD": "from-the-variable"}


@click.command()
@options(cluster=ClusterSettings)
def show_password(cluster):
    click.echo(security_arguments(cluster)["sasl_plain_password"])


def test_the_password_comes_from_a_file_or_else_the_variable(tmp_path):
    (file := tmp_path / "password").write_text(" from a file \r\n")
    assert CliRunner().invoke(show_password, LOGIN, env=SECRET).output == "from-the-variable\n"
    with_file = [*LOGIN, f"--sasl-password-file={file}"]
    assert CliRunner().invoke(show_password, with_file, env=SECRET).output == " from a file \n"


@pytest.mark.parametrize(
    ("arguments", "env", "complaint"),
    [
        ([*LOGIN, "--sasl-password=from-the-variable"], {}, "No such option"),
        (LOGIN, {}, "needs ARGAND_SASL_PASSWORD or --sasl-password-file"),
        (LOGIN[:1], SECRET, "needs --sasl-username"),
        (LOGIN[1:], SECRET, "needs --sasl-mechanism"),
        (["--tls-key-file=key.pem"], {}, "needs --tls-cert-file"),
        (["--compression=brotli"], {}, "--compression: "),
    ],
)
def test_unusable_options_are_refused_without_showing_the_password(arguments, env, complaint):
    result = CliRunner().invoke(show_password, arguments, env=env)
    assert result.exit_code == 2
    assert complaint in result.output
    assert "from-the-variable" not in result.output


def test_settings_and_their_errors_hide_the_password():
    settings = ClusterSettings(sasl_mechanism="PLAIN", sasl_username="ada", sasl_password="hunter2")
    with pytest.raises(ValidationError) as invalid:
        ClusterSettings(sasl_password="hunter2")
    assert "hunter2" not in f"{settings} {settings!r} {settings.model_dump_json()} {invalid.value}"


@pytest.mark.parametrize("option", ["tls_ca_file", "tls_cert_file", "sasl_password_file"])
@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe"])
def test_an_unusable_file_is_named(tmp_path, option, content):
    file = tmp_path / "file"
    if content is not None:
        file.write_bytes(content)
    settings = ClusterSettings(sasl_mechanism="PLAIN", sasl_username="ada", sasl_password="x", **{option: file})
    with pytest.raises(Refused, match=f"cannot use --{option.replace('_', '-')} {file}: "):
        security_arguments(settings)

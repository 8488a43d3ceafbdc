"""This module compiles the Protobuf schemas that a registry serves, with the compiler that grpcio-tools brings."""

import base64
import binascii
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from argand.readings.formats.protobuf import Types
from argand.readings.reading import Rejected, quoted

DEADLINE_S = 20
MAIN = "argand-main.proto"
# Confluent's serializers take these imports for granted, and do not register them. Only what is read is declared.
BUILT_IN = {
    "confluent/meta.proto": """
        package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }
    """,
    "confluent/type/decimal.proto": "package confluent.type; message Decimal { bytes value = 1; int32 scale = 3; }",
    "google/type/date.proto": "package google.type; message Date {}",
    "google/type/timeofday.proto": "package google.type; message TimeOfDay {}",
}


def compile_schema(text: str, imports: Mapping[str, str]) -> Types:
    """Compile a schema with its imports, which are given by name.

    Each text is a `.proto` file, or a compiled one in base64, as Confluent's Python serializer registers it.
    """
    texts = {name: f'syntax = "proto3"; {source}' for name, source in BUILT_IN.items()} | {**imports, MAIN: text}
    compiled = FileDescriptorSet()
    with tempfile.TemporaryDirectory() as folder:
        sources, given, made = Path(folder, "sources"), Path(folder, "given"), Path(folder, "made")
        try:
            sources.mkdir()
            for name, source in texts.items():
                if name.startswith("google/protobuf/"):  # The compiler has its own.
                    continue
                if (file := _compiled(source)) is not None:
                    file.name = name
                    compiled.file.append(file)
                elif not (path := (sources / name).resolve()).is_relative_to(sources.resolve()):
                    raise Rejected("malformed", f"imports {quoted(name)}, which is not a relative path")
                else:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(source)
        except (ValueError, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise Rejected("malformed", f"cannot be compiled: {error}") from None
        given.write_bytes(compiled.SerializeToString())
        options = [f"-I{sources}", f"--descriptor_set_in={given}", "--include_imports", f"-o{made}", MAIN]
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", "grpc_tools.protoc", *options], capture_output=True, timeout=DEADLINE_S
            )
        except subprocess.TimeoutExpired:
            raise ConnectionError(f"protoc did not compile a schema within {DEADLINE_S} s") from None
        if done.returncode:
            lines = done.stderr.decode(errors="replace").replace(f"{sources}/", "").splitlines()
            errors = [line for line in lines if not re.match(r"WARNING|W\d{4} |.*: warning: ", line)]
            raise Rejected("malformed", f"cannot be compiled: {' '.join(errors)[:200]!r}")
        return Types.of_set(made.read_bytes())


def _compiled(source: str) -> FileDescriptorProto | None:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(source, validate=True))
    except (binascii.Error, ValueError, DecodeError):
        return None

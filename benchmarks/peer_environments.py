"""Each peer has dependencies of its own, which are installed in the user's cache folder."""

import os
import subprocess
import sys
import venv
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "argand"
STREAMS_SOURCE = Path(__file__).with_name("streams_peer")
PACKAGES = (
    "quixstreams==3.28.1",
    "confluent-kafka==2.12.2",
    "orjson==3.13.0",
    "minisom==2.3.6",
    "river==0.27.0",
    "numpy==2.4.6",
)


def quix_python() -> Path:
    """Return the environment's interpreter. The first call installs it."""
    folder = CACHE / "quix"
    python, receipt, wanted = folder / "bin" / "python", folder / "installed.txt", "\n".join(PACKAGES)
    if not (python.exists() and receipt.exists() and receipt.read_text() == wanted):
        print(f"Installing Quix Streams in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *PACKAGES], check=True)
        receipt.write_text(wanted)
    return python


def streams_command() -> list[str]:
    """Build the Kafka Streams peer, which needs Maven and a JDK, and return the command that runs it."""
    folder = CACHE / "streams"
    fetch = ["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
    subprocess.run(fetch, cwd=STREAMS_SOURCE, check=True, stdout=sys.stderr)
    subprocess.run(["javac", "-cp", folder / "*", "-d", folder, STREAMS_SOURCE / "KohonenStream.java"], check=True)
    return ["java", "-cp", f"{folder}{os.pathsep}{folder / '*'}", "KohonenStream"]

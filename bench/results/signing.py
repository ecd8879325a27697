"""Signatures for outsiders, made and checked by OpenSSH's ssh-keygen."""

import re
import subprocess
import tempfile
from pathlib import Path

from bench.core.errors import HostError, InputError
from bench.core.text import read_text

NAMESPACE = "bench-run"  # keeps a signature that was made for anything else from counting here

_PUBLIC_KEY = re.compile(r"(?:^|\s)((?:ssh|ecdsa|sk)-\S+)\s+(AAAA[A-Za-z0-9+/=]+)")


def sign(seal: bytes, key: Path) -> bytes:
    """`key` is a private key, or the public half of one that ssh-agent holds."""
    if not key.is_file():
        raise InputError(f"--key {key}", "no such file; make a key with `ssh-keygen -t ed25519 -f FILE`")
    done = _ssh_keygen(seal, "sign", "-f", str(key.absolute()))
    if done.returncode or not done.stdout:
        raise InputError(f"--key {key}", f"ssh-keygen cannot sign with it ({_complaint(done)}); give a private SSH key")
    return done.stdout


def refusal(seal: bytes, signature: bytes, signer: Path, run: Path) -> str | None:
    """Why the signature is not `signer`'s, over this seal. `signer` is a file of one or more public keys."""
    if any(path.is_relative_to(run.resolve()) for path in (signer.resolve(), signer.parent.resolve())):
        raise InputError(f"--signer {signer}", "comes with the run, so it proves nothing; get the key from its owner")
    lines = (line for line in read_text(signer).splitlines() if not line.lstrip().startswith("#"))
    keys = [match for line in lines if (match := _PUBLIC_KEY.search(line))]
    if not keys:
        raise InputError(f"--signer {signer}", "holds no public SSH key; give the signer's .pub file")
    if not signature:
        return "is missing: the run is not signed"
    with tempfile.TemporaryDirectory(prefix="bench-signer-") as scratch:
        allowed, copy = Path(scratch, "allowed"), Path(scratch, "signature")
        allowed.write_text("".join(f"signer {key[1]} {key[2]}\n" for key in keys), encoding="utf-8")
        copy.write_bytes(signature)
        done = _ssh_keygen(seal, "verify", "-f", str(allowed), "-I", "signer", "-s", str(copy))
    return f"is not a signature of this seal by {signer}" if done.returncode else None


def _ssh_keygen(data: bytes, action: str, *args: str) -> subprocess.CompletedProcess[bytes]:
    try:
        done = subprocess.run(["ssh-keygen", "-Y", action, "-n", NAMESPACE, *args], input=data, capture_output=True)
    except FileNotFoundError:
        raise HostError("signatures need ssh-keygen; install OpenSSH's client, 8.1 or later") from None
    if done.stderr.startswith(b"No user exists"):  # as in a container; it says nothing of the key or the signature
        raise HostError(f"ssh-keygen: {_complaint(done)}; run this as a user who is in /etc/passwd")
    return done


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return done.stderr.decode(errors="replace").strip().rpartition("\n")[2]

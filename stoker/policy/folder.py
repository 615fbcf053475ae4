"""A policy on disk: `card.json`, `weights.safetensors`, `policy.onnx` and `probes.safetensors`."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from stoker.arrays import Arrays
from stoker.errors import InputError
from stoker.policy.network import pack, unpack, weights_hash
from stoker.resources import MODELS
from stoker.tasks.task import Spec
from stoker.wire.messages import Name

FORMAT = 1


class Card(msgspec.Struct):
    format: int
    model: Name
    round_s: Annotated[float, msgspec.Meta(gt=0)]
    spec_hash: str
    weights_hash: str
    onnx_sha256: str
    about: dict[str, Any] = {}


@dataclass(frozen=True)
class Policy:
    spec: Spec
    weights: Arrays
    onnx: bytes
    probes: Arrays  # `features` and `mask` of states that the task's simulator visits
    about: dict[str, Any] = field(default_factory=dict)  # for people: how it was made, and what it is for


def save_policy(folder: Path, policy: Policy) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "weights.safetensors").write_bytes(pack(policy.weights))
    (folder / "probes.safetensors").write_bytes(pack(policy.probes))
    (folder / "policy.onnx").write_bytes(policy.onnx)
    hashes = policy.spec.hash.hex(), weights_hash(policy.weights).hex(), hashlib.sha256(policy.onnx).hexdigest()
    card = msgspec.to_builtins(Card(FORMAT, policy.spec.name, policy.spec.round_s, *hashes, policy.about))
    (folder / "card.json").write_text(json.dumps(card, indent=2) + "\n")


def shipped(model: str) -> Path:
    if not (MODELS / model / "card.json").is_file():
        known = ", ".join(sorted(card.parent.name for card in MODELS.glob("*/card.json")))
        raise InputError(f"no policy ships for {model}, only for {known}; name a folder from `stoker-bench train`")
    return MODELS / model


def load_policy(folder: Path, expected: Spec | None = None) -> Policy:
    file = folder / "card.json"
    try:
        card = msgspec.json.decode(file.read_text("utf-8-sig"), type=Card)
        if card.format != FORMAT:
            raise ValueError(f"format {card.format} needs a newer Stoker")
        spec = Spec(card.model, bytes.fromhex(card.spec_hash), card.round_s)
        if expected and spec.name != expected.name:
            raise ValueError(f"the policy is for {spec.name}, not {expected.name}")
        if expected and spec.hash != expected.hash:
            raise ValueError(f"the policy was trained on other features or ranges than {spec.name} has now")
        weights = unpack((file := folder / "weights.safetensors").read_bytes())
        if weights_hash(weights).hex() != card.weights_hash:
            raise ValueError("it does not match the hash in card.json")
        onnx = (file := folder / "policy.onnx").read_bytes()
        if hashlib.sha256(onnx).hexdigest() != card.onnx_sha256:
            raise ValueError("it does not match the hash in card.json")
        probes = unpack((file := folder / "probes.safetensors").read_bytes())
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{file}: {error}") from error
    return Policy(spec, weights, onnx, probes, card.about)


def policy_for(spec: Spec, folder: Path | str | None = None) -> Policy:
    """The policy in a folder, or the one that ships."""
    return load_policy(shipped(spec.name) if folder is None else Path(folder), spec)

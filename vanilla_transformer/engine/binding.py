"""The structs and functions of `native/library.cpp`, for ctypes, which releases the GIL in each call."""

import ctypes
import functools
import importlib.util
import itertools
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_double, c_float, c_int, c_void_p
from ctypes import c_ssize_t as Index
from typing import Any

_VERSION = 5
MESSAGE_SIZE = 200
DONE, REFUSED, NOT_FINITE, OUT_OF_MEMORY = range(4)
POSITIONS = ("none", "sinusoidal", "learned")
ACTIVATIONS = ("none", "relu", "silu", "gelu")

Read = CFUNCTYPE(c_void_p, c_char_p, Index, Index)
Steer = CFUNCTYPE(Index, Index, POINTER(c_float), Index, POINTER(Index))


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Shape(Structure):
    _fields_ = [
        *_fields(Index, "vocab_size source_vocab_size d_model d_ff num_heads d_k d_v encoder_layers decoder_layers"),
        *_fields(Index, "max_learned_positions"),
        *_fields(c_int, "positions activation"),
        *_fields(c_float, "attention_scale embedding_scale layer_norm_eps"),
        *_fields(c_bool, "normalize_before output_bias int8"),
    ]


class Tokens(Structure):
    _fields_ = [("ids", c_void_p), ("count", Index)]


class Settings(Structure):
    _fields_ = [
        *_fields(Index, "start_token end_token beam_size n_best min_tokens"),
        *_fields(c_double, "alpha margin"),
        ("renormalize", c_bool),
        ("banned", Tokens),
    ]


class Datastore(Structure):
    _fields_ = [*_fields(c_void_p, "keys biases"), ("tokens", Tokens)]


class Job(Structure):
    _fields_ = [
        ("sources", POINTER(Tokens)),
        *_fields(Index, "count batch_size threads"),
        ("stop", c_int),
        ("datastores", POINTER(Datastore)),
    ]


class View(Structure):
    _fields_ = [("data", c_void_p), ("stride", Index), ("is_bf16", c_bool)]


class Work(Structure):
    _fields_ = [*_fields(Index, "kernels items next"), ("is_out_of_memory", c_bool)]


class AttentionWork(Structure):
    _fields_ = [
        ("work", Work),
        *_fields(View, "q k v out d_q d_k d_v d_out"),
        *_fields(c_void_p, "query_offsets key_offsets"),
        *_fields(Index, "heads key_size value_size"),
        ("scale", c_float),
        ("is_causal", c_bool),
    ]


class ResidualWork(Structure):
    _fields_ = [
        ("work", Work),
        *_fields(View, "x y out d_x d_y d_out"),
        *_fields(c_void_p, "gain bias normalized scales d_gain_and_bias draws"),
        *_fields(Index, "rows width block dropped_values"),
        ("epsilon", c_float),
    ]


class SoftmaxWork(Structure):
    _fields_ = [
        ("work", Work),
        ("logits", View),
        *_fields(c_void_p, "labels losses"),
        ("width", Index),
        ("label_share", c_float),
    ]


@functools.cache
def _load() -> ctypes.CDLL | str:
    """The library, or else why there is none."""
    spec = importlib.util.find_spec("._native", __package__)
    if spec is None:
        return "is not built"
    try:
        loaded = ctypes.CDLL(spec.origin)
    except OSError as error:  # such as a C++ runtime that is older than the one it was built with
        return f"cannot be loaded ({error})"
    if loaded.engine_version() != _VERSION:
        return "was built from another version of its source"
    loaded.engine_kernels.restype = c_char_p
    return loaded


def fault() -> str | None:
    """Why the engine cannot be used here, and what to do about it."""
    if not isinstance(reason := _load(), str):
        return None
    return f"The native engine {reason}; install a C++ compiler, then install vanilla-transformer again"


def library() -> ctypes.CDLL:
    if isinstance(loaded := _load(), str):
        raise OSError(fault())
    return loaded


def kernel_names() -> list[str]:
    """The instruction sets that this processor has kernels for, the fastest first."""
    names = (library().engine_kernels(Index(rank)) for rank in itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]

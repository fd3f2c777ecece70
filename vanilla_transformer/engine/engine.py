"""Token ids in, scored token ids out, as `decoding/decoder.py` describes."""

import itertools
import math
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_bool, c_ssize_t, c_void_p
from typing import Any

import numpy as np

from ..machine.processors import usable_cores
from ..model.beam import Hypothesis, SearchSettings
from ..model.request import Request
from . import binding
from .calls import Call, datastore_list, token_lists
from .datastore import Datastores
from .shape import shape_of

Rows = Sequence[Sequence[int]]
Heads = Sequence[tuple[int, int]]  # each is a layer of the decoder, and a head in it
_FORCED_BATCH = 8  # each of its sentences brings many tokens to a step
_NO_LIMIT = 2**16
# Less than both takes a fraction of a second on any processor.
_BRIEF_TOKENS, _BRIEF_PRODUCTS = 1000, 2e9


class Engine:
    """Packs the weights that `read` gives by name. `kernels` names an instruction set; left out, it is the fastest."""

    def __init__(self, config: Any, read: Callable[[str], Any], int8: bool = False, kernels: str | None = None) -> None:
        self._shape, self._library, self._model = shape_of(config, int8), binding.library(), c_void_p()
        self._ceiling = config.max_learned_positions if config.position_encoding == "learned" else _NO_LIMIT
        weakref.finalize(self, self._library.engine_free, self._model).atexit = False
        call, tensor, self._weights = Call(), None, 0

        def checked(name: bytes, rows: int, columns: int) -> int:
            nonlocal tensor  # it must outlive the call
            tensor = np.require(read(name.decode()), np.float32, ["C", "ALIGNED"])
            if tensor.shape != (wanted := (rows, columns)[: 1 + bool(columns)]):
                raise ValueError(f"{name.decode()} has the shape {tensor.shape}, but config.json says {wanted}.")
            self._weights += tensor.size
            return tensor.ctypes.data

        rank = c_ssize_t(binding.kernel_names().index(kernels) if kernels else 0)
        call.run(
            self._library.engine_load,
            byref(self._shape),
            rank,
            call.callback(binding.Read, checked),
            byref(self._model),
        )

    def _call(self, sources: Rows, stores: Datastores, batch_size: int, most_steps: float = math.inf) -> Call:
        job = binding.Job(token_lists(sources), len(sources), min(batch_size, _NO_LIMIT), usable_cores())
        if any(stores):
            job.datastores = datastore_list(
                [store for store, _ in zip(stores, sources, strict=True)], self._shape.d_model
            )
        tokens = sum(map(len, sources)) + most_steps
        return Call(job, is_brief=tokens < _BRIEF_TOKENS and tokens * self._weights < _BRIEF_PRODUCTS)

    def _run(self, call: Call, function: Any, settings: SearchSettings, *arguments: Any) -> None:
        if settings.force_end:
            raise ValueError("The engine cannot force an end token.")
        banned = token_lists([settings.banned_tokens])
        fields = {name: getattr(settings, name) for name, *_ in binding.Settings._fields_[:-1]}
        call.run(
            function, self._model, byref(call.job), byref(binding.Settings(**fields, banned=banned[0])), *arguments
        )

    def search(
        self, sources: Rows, request: Request, batch_size: int, stores: Datastores = ()
    ) -> list[list[Hypothesis]]:
        settings, bounds = request.search_settings(), request.bounds(list(map(len, sources)), self._ceiling)
        results = np.zeros((len(sources), settings.n_best, 3 + max(bounds, default=0)))
        call = self._call(sources, stores, batch_size, sum(bounds) * settings.beam_size)
        output = c_void_p(results.ctypes.data), c_ssize_t(results.shape[2])
        self._run(call, self._library.engine_search, settings, (c_ssize_t * len(bounds))(*bounds), *output)
        rows = results[..., : 3 + int(results[..., 0].max(initial=0))].tolist()
        return [
            [Hypothesis(list(map(int, row[3 : 3 + int(row[0])])), *row[1:3]) for row in own if row[0]] for own in rows
        ]

    def search_with(
        self, sources: Rows, request: Request, factories: Sequence[Callable[..., Any]], stores: Datastores = ()
    ) -> list[list[Hypothesis]]:
        settings, bounds = request.search_settings(), request.bounds(list(map(len, sources)), self._ceiling)
        beams = [make(bound, settings) for make, bound in zip(factories, bounds, strict=True)]

        def steer(sentence: int, log_probs: Any, count: int, chosen: Any) -> int:
            beam = beams[sentence]
            beam.advance(beam.propose(np.ctypeslib.as_array(log_probs, (count, self._shape.vocab_size))))
            for place, prefix in enumerate(beam.open[: settings.beam_size]):
                chosen[2 * place], chosen[2 * place + 1] = prefix.parent, prefix.tokens[-1]
            return len(beam.open)

        call = self._call(sources, stores, len(sources) or 1)
        self._run(call, self._library.engine_steer, settings, call.callback(binding.Steer, steer, failure=-1))
        return [beam.finished for beam in beams]

    def examine(
        self, sources: Rows, targets: Rows, settings: SearchSettings | None, heads: Heads, stores: Datastores = ()
    ) -> list[tuple[list[float], np.ndarray]]:
        assert settings is not None  # only a request that our search lacks has none, and torch takes those
        passes = self._force(sources, targets, settings, heads, stores, for_states=False)
        return [(log_probs.tolist(), attention) for log_probs, attention in passes]

    def states(self, sources: Rows, targets: Rows, settings: SearchSettings) -> list[np.ndarray]:
        return [states for states, _ in self._force(sources, targets, settings, heads=(), stores=(), for_states=True)]

    def _force(
        self, sources: Rows, targets: Rows, settings: SearchSettings, heads: Heads, stores: Datastores, for_states: bool
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        found = [np.zeros((len(target), self._shape.d_model)[: 1 + for_states], np.float32) for target in targets]
        shapes = [(len(heads), len(target), len(source)) for source, target in zip(sources, targets, strict=True)]
        attention = [np.zeros(shape, np.float32) for shape in shapes]
        wanted = (c_ssize_t * (2 * len(heads)))(*itertools.chain(*heads)), c_ssize_t(len(heads))
        outputs = [(c_void_p * len(own))(*(array.ctypes.data for array in own)) for own in (found, attention)]
        call = self._call(sources, stores, _FORCED_BATCH, sum(map(len, targets)))
        self._run(
            call, self._library.engine_force, settings, token_lists(targets), *wanted, *outputs, c_bool(for_states)
        )
        return list(zip(found, attention, strict=True))

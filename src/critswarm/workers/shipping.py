"""Turn a world into bytes for a worker, and the worker's results into bytes for the way back."""

import copyreg
import gc
import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any

from critswarm.backends.hub import ChatTokenizer, load_tokenizer
from critswarm.backends.local.loading import EmbeddingSimilarity
from critswarm.config.schema import Config
from critswarm.swarm.topology import CustomTopology
from critswarm.swarm.transcript import Transcript
from critswarm.task.corpus import Corpus
from critswarm.task.custom import CustomTasks
from critswarm.world import World


def pack_world(world: World, located: Config) -> bytes:
    """The corpus and the text of a user's code travel. Models are loaded there, as `located` names them."""
    trust = located.model.trust_remote_code
    return _dump(
        world,
        {
            # Pickled as it is, a tokenizer forgets that it must never encode a special token.
            ChatTokenizer: lambda _: (load_tokenizer, (located.model.name, trust)),
            EmbeddingSimilarity: lambda _: (EmbeddingSimilarity, (located.task.matcher, trust)),
            Transcript: lambda transcript: (Transcript, (transcript.tokenizer, world.config)),
            CustomTasks: lambda _: (CustomTasks, (world.plugins["task.generator"],)),
            CustomTopology: lambda _: (CustomTopology, (world.plugins["swarm.topology"],)),
        },
    )


def unpack_world(data: bytes) -> World:
    world: World = pickle.loads(data)
    return world


def pack_results(results: list[Any]) -> bytes:
    """Episodes refer to the corpus and the topology, which the receiver has. Only their names travel."""
    return _dump(
        results,
        {Corpus: lambda _: (_Own, ("corpus",)), CustomTopology: lambda _: (_Own, ("topology",))},
    )


def unpack_results(data: bytes, world: World) -> list[Any]:
    # Nothing here is garbage, and with torch loaded one full collection takes longer than all of this.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return list(_Receiver(data, world).load())
    finally:
        if collecting:
            gc.enable()


class _Own:
    """Stands for a field of the receiver's world. A persistent id would cost a call for every token."""


class _Receiver(pickle.Unpickler):
    def __init__(self, data: bytes, world: World) -> None:
        super().__init__(io.BytesIO(data))
        self._world = world

    def find_class(self, module: str, name: str) -> Any:
        found, world = super().find_class(module, name), self._world
        return (lambda field: getattr(world, field)) if found is _Own else found


def _dump(value: object, reducers: Mapping[type, Callable[[Any], Any]]) -> bytes:
    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, **reducers}
    pickler.dump(value)
    return file.getvalue()

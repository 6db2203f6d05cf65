"""Ensembles, batches of GPs and regressions in shards, on the ranks of an mpi4py communicator.

Rank 0 runs the program. The others wait inside the library for its evaluations, and return to
Python only to make or free plans.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from ctypes import byref, c_int64, c_void_p
from typing import Any

from . import _abi
from ._abi import check
from ._errors import Error, Rejected
from ._handles import Context, Plan, Recent, apply_settings
from ._native import evaluate

__all__ = ["team"]

_VERBS = {
    "ode": ("solve", "pullback", "log_likelihood"),
    "gp": ("marginal",),
    "glm": ("log_likelihood",),
}


@functools.cache
def _library() -> ctypes.CDLL:
    path = _abi.PREFIX / "lib/liboffgrad-mpi.so.0"
    if not path.exists():
        raise Error(
            "this offgrad was built without MPI. Install the MPI that mpi4py uses (on Debian or "
            "Ubuntu: apt install libopenmpi-dev), and then build offgrad in a checkout of its "
            "source: pip install --force-reinstall ./ffi/python"
        )
    loaded = ctypes.CDLL(str(path))
    loaded.ofg_mpi_context.restype = loaded.ofg_mpi_first_shard.restype = c_void_p
    return loaded


class _Rank:
    """What every rank keeps: its place in the team, and its part of each plan, by number."""

    def __init__(self, communicator: Any) -> None:
        self.handle, self.plans, self._made = c_void_p(), dict[int, c_void_p](), 0
        check(_library().ofg_mpi_team_create(c_void_p(communicator.handle), byref(self.handle)))
        self.context = _library().ofg_mpi_context(self.handle)
        self.orders = communicator.Dup()

    def obey(self, dropped: list[int], primitive: str, spec: Any = None, shards: int = 0) -> int:
        """Frees some plans, and makes one. Every rank gets the same error."""
        for number in dropped:
            _library().ofg_mpi_plan_destroy(self.plans.pop(number))
        plan, no_y = c_void_p(), [None] * (primitive == "gp")
        create = getattr(_library(), f"ofg_mpi_{primitive}_create")
        check(create(self.handle, spec and byref(spec), *no_y, c_int64(shards), byref(plan)))
        self._made += 1
        self.plans[self._made] = plan
        return self._made

    def serve(self) -> None:
        while True:
            check(_library().ofg_mpi_serve(self.handle))
            if (order := self.orders.bcast(None)) is None:
                return
            with contextlib.suppress(Error, Rejected):  # rank 0 raises it
                self.obey(*order)

    def announce(self, order: tuple[list[int], str] | None) -> None:
        check(_library().ofg_mpi_serve(self.handle))
        self.orders.bcast(order)

    def leave(self) -> None:
        for plan in self.plans.values():
            _library().ofg_mpi_plan_destroy(plan)
        _library().ofg_mpi_team_destroy(self.handle)
        self.orders.Free()


class _Team(Context):
    """Rank 0's context, whose plans are made on all ranks where the library can cut them."""

    def __init__(self, rank: _Rank, shards: int, settings: dict[str, object]) -> None:
        super().__init__(**settings)
        self._rank: _Rank | None = rank
        self._shards, self._dropped, self._lock = shards, list[int](), threading.RLock()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[_Rank]:
        with self._lock:
            if self._rank is None:
                raise Error("the team has ended; use its objects inside its `with` block")
            yield self._rank

    def _new_plan(self, create: Callable[..., int], spec: Any, owner: object) -> Plan:
        primitive = create.__name__.split("_")[1]
        if (primitive == "gp" and not spec.counts) or (primitive == "glm" and not spec.family):
            return Plan(self, create, spec)
        spec.struct_size = ctypes.sizeof(spec)
        with self._turn() as rank:
            dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
            rank.announce((dropped, primitive))
            number = rank.obey(dropped, primitive, spec, self._shards)
        plan = _Shards(self, primitive, number, functools.partial(Plan, self, create, spec), owner)
        weakref.finalize(plan, self._dropped.append, number)
        return plan

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a team's objects belong to its rank 0; in PyMC, sample with cores=1")


class _Shards(Plan):
    """The forms that shards lack run on rank 0, in a plan of the whole problem."""

    def __init__(
        self, team: _Team, primitive: str, number: int, whole: Callable[[], Plan], owner: object
    ):
        self._team, self._primitive, self._number = team, primitive, number
        self._whole = functools.cache(whole)
        # The spec of `whole` points into these. The owner's plans would make a cycle with this one.
        self._kept = [each for each in vars(owner).values() if not isinstance(each, Recent)]
        self._forms = {
            _abi.form(primitive, verb): getattr(_library(), f"ofg_mpi_{primitive}_{verb}")
            for verb in _VERBS[primitive]
        }

    @property
    def handle(self) -> int:  # type: ignore[override]
        if self._primitive != "ode":
            return self._whole().handle
        with self._team._turn() as rank:
            return int(_library().ofg_mpi_first_shard(rank.plans[self._number]))

    @property
    def backend(self) -> str:
        """Where rank 0's first shard runs."""
        with self._team._turn() as rank:
            shard = _library().ofg_mpi_first_shard(rank.plans[self._number])
            return str(_abi.library.ofg_plan_backend(shard).decode())

    def _handles(self, form: tuple[int, int], _: Any, arrays: dict[str, Any], *inputs: Any) -> int:
        """`_native.evaluate` calls this, with its own arguments."""
        if form not in self._forms:
            return evaluate(form, self._whole()._handles, arrays, *inputs)
        if self._primitive != "ode":
            arrays = {**arrays, "status": None}
        address = ctypes.cast(self._forms[form], c_void_p).value or 0
        with self._team._turn() as rank:
            handles = (rank.plans[self._number].value or 0, rank.context)
            return evaluate((form[0], address), handles, arrays, *inputs)


@contextlib.contextmanager
def team(communicator: Any, shards: int = 0, **settings: object) -> Iterator[Context | None]:
    """Every rank enters this. Rank 0 gets a Context, and the others get None once it has left.

    Objects that are made with that context are cut into `shards` parts; 0 chooses their number from
    the problem's size. `settings` are a Context's, for each rank.
    """
    if not hasattr(communicator, "handle") or not hasattr(communicator, "bcast"):
        raise Error(f"a team needs a communicator of mpi4py 4, but got {communicator!r:.60}")
    with contextlib.ExitStack() as ending:
        rank = _Rank(communicator)
        ending.callback(rank.leave)
        apply_settings(rank.context, settings)
        if communicator.rank > 0:
            rank.serve()
            yield None
            return
        ending.callback(rank.announce, None)
        context = _Team(rank, shards, settings)
        try:
            yield context
        finally:
            with context._lock:
                context._rank = None

"""Settings that make our own processes start sooner. A program that imports us gets none."""

import gc
import sys
from traceback import walk_stack

_USERS_OF_ARROW = ("fleetward", "fleetward_store", "fleetward_analytics")


def tune_process() -> None:
    # Records are created by the thousand and have no cycles. At the default threshold, garbage
    # collection takes an eighth of ingest and start-up time.
    gc.set_threshold(100_000)
    sys.meta_path.insert(0, _NoPandasForArrow())


def allow_pandas() -> None:
    """Must come before Arrow's first conversion, since Arrow looks for pandas only once."""
    sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, _NoPandasForArrow)]


class _NoPandasForArrow:
    """Tells Arrow that there is no pandas. Other code, such as a custom detector, still gets it.

    Arrow imports pandas only to check whether a value is from it, which takes a fifth of a second.
    """

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas" and _importing_package() in _USERS_OF_ARROW:
            raise ModuleNotFoundError("fleetward does not use pandas", name=name)


def _importing_package() -> str | None:
    """If Arrow is importing, the package that called Arrow."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(2)))
    packages = (module.partition(".")[0] for module in modules)
    return next((each for each in packages if each != "pyarrow" and "importlib" not in each), None)

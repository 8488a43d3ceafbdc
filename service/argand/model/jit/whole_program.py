"""This module patches Numba to optimise each batch loop once, together with all its kernels.

Left alone, Numba optimises and emits every kernel, and then again inside each caller, up to the loop. That is two
thirds of a compile. Only a process that fills the cache may use the patch, since it cannot run what it compiles.
"""

from typing import Any

from llvmlite.binding import Linkage, parse_assembly
from numba.core import config
from numba.core.cgutils import normalize_ir_text
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.cpu import CPUContext
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.types.misc import unliteral

PYTHON_WRAPPER = "_ZN7cpython"  # The symbol of a function's Python wrapper begins so. Only a batch loop has one.


class DeferringLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A Numba code library that leaves kernels unoptimised, and links and optimises them within each batch loop."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def add_ir_module(self, module: Any) -> None:
        """Add a module without verifying it, since `finalize` verifies the whole."""
        self.add_llvm_module(parse_assembly(normalize_ir_text(str(module))))

    def _optimize_final_module(self) -> None:
        """Run LLVM's passes once, where Numba would run them twice."""
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def finalize(self) -> None:
        module = self._final_module
        own = {function.name for function in module.functions if not function.is_declaration}
        if not any(name.startswith(PYTHON_WRAPPER) for name in own):
            self._finalized = True
            return
        # Callers go first, since the linker takes only what is already referred to.
        for part in reversed(_parts_of(self, {})):
            self._reload_init.update(part._reload_init)
            module.link_in(part._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = Linkage.internal
        self._optimize_final_module()
        module.verify()
        self._finalize_final_module()


def _parts_of(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Add the libraries that this one links to `found`, each after all those that it calls, and return `found`."""
    if isinstance(library, DeferringLibrary):
        for part in library._linking_libraries:
            if part not in found:
                _parts_of(part, found)[part] = None
    return found


def optimise_loops_whole() -> None:
    rtsys.initialize(cpu_target.target_context)  # Numba's own runtime is compiled as usual
    config.SLP_VECTORIZE = 1  # packs like steps into vectors, and never reorders a sum
    JITCPUCodegen._library_class = DeferringLibrary
    _ignore_constants(Dispatcher)
    # Numba knows a compiled function by a built-in one. Any that is unique will do, as it is never called.
    CPUContext.get_executable = lambda *_: object().__sizeof__


def _ignore_constants(dispatchers: Any) -> None:
    """Type literal arguments as plain values. Otherwise a kernel is compiled again for each constant passed to it."""
    template = dispatchers.get_call_template

    def for_any_value(kernel: Any, given: Any, named: Any) -> Any:
        is_ours = kernel.py_func.__module__.startswith("argand.")
        return template(kernel, tuple(map(unliteral, given)) if is_ours else given, named)

    dispatchers.get_call_template = for_any_value

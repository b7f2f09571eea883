"""Load a graph on the provider that was asked for, or fail. There is no falling back to the CPU."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as native

from recallq.errors import ModelError

Provider = Literal["cpu", "cuda", "vulkan"]

# ONNX Runtime's exceptions share no base of their own.
FAILURES: tuple[type[Exception], ...] = (
    RuntimeError,
    native.DeviceReset,
    native.EngineError,
    native.EPFail,
    native.Fail,
    native.InvalidArgument,
    native.InvalidGraph,
    native.InvalidProtobuf,
    native.NoSuchFile,
    native.NotFound,
    native.NotImplemented,
    native.RuntimeException,
)

_NAMES = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "vulkan": "WebGpuExecutionProvider"}
_NEEDS = {
    "cpu": "Check that the graph is valid, and that its external weights lie beside it.",
    "cuda": "CUDA needs an NVIDIA driver, and `onnxruntime-gpu[cuda,cudnn]` in place of `onnxruntime`.",
    "vulkan": "Vulkan needs `onnxruntime-ep-webgpu`, libvulkan, and a GPU with a driver for it.",
}
# As on the Stem embedder's card.
_WEBGPU_OPTIONS = {
    "dawnBackendType": "Vulkan",
    "enableInt64": "1",
    "powerPreference": "high-performance",
    "validationMode": "basic",
    "storageBufferCacheMode": "lazyRelease",
}


def load(graph: Path, provider: Provider) -> Any:
    """A session that computes on the calling thread, so it has no threads of its own to spin."""
    try:
        session = _load(graph, provider)
        # A provider that is installed but cannot start is dropped with only a warning.
        if _NAMES[provider] not in session.get_providers():
            raise RuntimeError("the provider did not start")
    except FAILURES as error:
        raise ModelError(f"Cannot load {graph} on {provider}: {error}. {_NEEDS[provider]}") from error
    return session


def _load(graph: Path, provider: Provider) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It would keep a plan for every input shape that it ever saw.
    options.log_severity_level = 4  # Failures arrive as exceptions, and a stopped pass is not one.
    providers: list[Any] | None = [_NAMES["cpu"]]
    if provider == "cuda":
        if _NAMES["cuda"] not in ort.get_available_providers():
            raise RuntimeError("this build of ONNX Runtime has no CUDA provider")
        ort.preload_dlls()
        providers = [(_NAMES["cuda"], {"use_tf32": "0"})]  # Thresholds are fitted to float32 logits.
    elif provider == "vulkan":
        options.add_provider_for_devices([_webgpu_device()], _WEBGPU_OPTIONS)
        providers = None
    return ort.InferenceSession(graph, options, providers, enable_fallback=False)


def _webgpu_device() -> Any:
    _register_webgpu()
    for device in ort.get_ep_devices():
        if device.ep_name == _NAMES["vulkan"]:
            return device
    raise RuntimeError("no GPU was found")


@cache
def _register_webgpu() -> None:
    try:
        import onnxruntime_ep_webgpu
    except ImportError as error:
        raise RuntimeError("the WebGPU plugin is not installed") from error
    ort.register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())

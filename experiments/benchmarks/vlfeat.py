"""VLFeat's dense SIFT and Fisher encoder, through ctypes. It needs Debian's libvlfeat1."""

import ctypes
import functools
from ctypes import POINTER, c_double, c_float, c_int, c_uint64, c_void_p

import numpy as np

FLOAT32 = 1
IMPROVED = 3


class _Filter(ctypes.Structure):
    """The start of VlDsiftFilter. Its accessors are inline functions, which the library does not export."""

    _fields_ = (
        ("geometry", c_int * 13),
        ("flat_window", c_int),
        ("window_size", c_double),
        ("frames", c_int),
        ("descriptor_size", c_int),
        ("keypoints", POINTER(c_double)),
        ("descriptors", POINTER(c_float)),
    )


@functools.cache
def library() -> ctypes.CDLL:
    """Raises OSError where VLFeat is not installed."""
    vl, floats = ctypes.CDLL("libvl.so.1"), np.ctypeslib.ndpointer(np.float32, flags="C")
    vl.vl_dsift_new_basic.restype = POINTER(_Filter)
    vl.vl_dsift_process.argtypes = (c_void_p, floats)
    vl.vl_fisher_encode.argtypes = (floats, c_int, floats, c_uint64, c_uint64, floats, floats, floats, c_uint64, c_int)
    # Callers run a picture on each core, which beats VLFeat's own threads.
    vl.vl_set_num_threads(c_uint64(1))
    return vl


def dense_sift(grey: np.ndarray, patch: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Descriptors at one scale with the flat window, and the x and y of their centres in pixels."""
    vl = library()
    handle = vl.vl_dsift_new_basic(grey.shape[1], grey.shape[0], step, patch // 4)
    state = handle.contents
    state.flat_window = 1
    vl.vl_dsift_process(handle, np.ascontiguousarray(grey, np.float32))
    descriptors = np.ctypeslib.as_array(state.descriptors, (state.frames, state.descriptor_size)).copy()
    centres = np.ctypeslib.as_array(state.keypoints, (state.frames, 4))[:, :2].copy()
    vl.vl_dsift_delete(handle)
    return descriptors, centres


def fisher(
    points: np.ndarray, weights: np.ndarray, means: np.ndarray, variances: np.ndarray, flags: int = 0
) -> np.ndarray:
    """The mean gradient of the points, with shape (2, dimensions, components)."""
    components, dimensions = means.shape
    code = np.zeros((2, components, dimensions), np.float32)
    if len(points):
        library().vl_fisher_encode(
            code, FLOAT32, means, dimensions, components, variances, weights, points, len(points), flags
        )
    return code.swapaxes(1, 2)

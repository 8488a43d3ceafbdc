"""The field of values, or numerical range, of a matrix A is the convex set of every x*Ax with ‖x‖ = 1."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def field_of_values(weights: ArrayLike, points: int = 360) -> NDArray[np.complex128]:
    """Return points on the boundary, anticlockwise: the k-th lies furthest in the direction θ = 2πk / points.

    Re(e^(−iθ) · x*Ax) = x*Hx, where H is the Hermitian part of e^(−iθ)A, so H's top eigenvector reaches furthest.
    The polygon through the points lies just inside the field, and closes on it as `points` grows.

    >>> field_of_values([[0, 2], [0, 0]], points=4).round(9) + 0
    array([ 1.+0.j,  0.+1.j, -1.+0.j,  0.-1.j])
    """
    matrix = np.asarray(weights, dtype=np.complex128)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(f"the weights must be a finite square matrix; their shape is {matrix.shape}")
    if points < 1:
        raise ValueError(f"the boundary needs at least one point, not {points}")
    boundary = np.empty(points, np.complex128)
    for k in range(points):
        turned = np.exp(-2j * np.pi * k / points) * matrix
        x = np.linalg.eigh(turned + turned.conj().T).eigenvectors[:, -1]
        boundary[k] = x.conj() @ matrix @ x
    return boundary

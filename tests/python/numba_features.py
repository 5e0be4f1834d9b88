"""What Numba links with other code, and the ways in which its scripts end. With an argument a barrier is missing."""

import multiprocessing
import sys

import numpy as np
from numba import cuda


@cuda.jit
def mirror(rows, waits):
    column, grid = cuda.grid(1), cuda.cg.this_grid()
    for row in range(1, 4):
        rows[row, column] = rows[row - 1, 95 - column] + rows[0, 1]
        if waits:
            grid.sync()


def work():
    rows = cuda.to_device(np.tile(np.arange(96, dtype=np.float16), (4, 1)))
    mirror[3, 32](rows, len(sys.argv) == 1)
    assert rows.copy_to_host()[3, 0] == 98


if __name__ == "__main__":
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    assert worker.exitcode == 0
    work()
    cuda.close()

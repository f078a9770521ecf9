#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Saves a checkpoint at each step, and sends a copy to a second rank from the mapped file.

numpy.save truncates the file, which gives the mapping new pages with no call that a stack hooks.

    mpirun -np 2 ./checkpoint.py                      # the copies are old
    vext run --mpi -- mpirun -np 2 ./checkpoint.py    # they are right
"""
import sys
import tempfile

import numpy
from mpi4py import MPI

STEPS, VALUES = 6, 1 << 16


def save_and_send(world: MPI.Comm) -> None:
    with tempfile.NamedTemporaryFile(dir="/dev/shm", suffix=".npy") as file:
        numpy.save(file.name, numpy.zeros(VALUES))
        checkpoint = numpy.load(file.name, mmap_mode="r+")
        for step in range(1, STEPS + 1):
            numpy.save(file.name, numpy.full(VALUES, float(step)))
            world.Send(checkpoint, dest=1)


def count_wrong_copies(world: MPI.Comm) -> int:
    copy = numpy.empty(VALUES)
    wrong = 0
    for step in range(1, STEPS + 1):
        world.Recv(copy, source=0)
        wrong += bool((copy != step).any())
    return wrong


def main() -> None:
    world = MPI.COMM_WORLD
    if world.size != 2:
        sys.exit("start it with two ranks")
    if world.rank == 0:
        save_and_send(world)
    else:
        print(f"{count_wrong_copies(world)} of {STEPS} copies are wrong")


if __name__ == "__main__":
    main()

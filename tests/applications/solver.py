"""usage: solver.py SIDE SOLVES PETSC-OPTION... Solves Poisson's equation on a square with PETSc."""

import sys

import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc

side = int(sys.argv[1])
matrix = PETSc.Mat().createAIJ(side * side, nnz=(5, 2))
first, end = matrix.getOwnershipRange()
for row in range(first, end):
    x, y = row % side, row // side
    matrix[row, row] = 4
    for dx, dy in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        if 0 <= x + dx < side and 0 <= y + dy < side:
            matrix[row, row + dx + dy * side] = -1
matrix.assemble()
solution, load = matrix.createVecs()
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setFromOptions()
for case in range(int(sys.argv[2])):
    load.set(1 + case)
    solver.solve(load, solution)
PETSc.Sys.Print(solver.getConvergedReason(), solver.getIterationNumber(), solution.norm().hex())

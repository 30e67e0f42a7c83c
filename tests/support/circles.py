#!/usr/bin/env python3
"""usage: circles.py MOST OBJECT...

Fails if more than MOST of the object files need each other in a circle.
"""

import subprocess
import sys


def symbols(path, option):
    listing = subprocess.check_output(["nm", "--extern-only", option, path], text=True)
    return [line.split()[-1] for line in listing.splitlines()]


def reachable(start, needs):
    seen, unvisited = {start}, [start]
    while unvisited:
        fresh = needs[unvisited.pop()] - seen
        seen |= fresh
        unvisited += fresh
    return seen


most, objects = int(sys.argv[1]), sys.argv[2:]
home = {name: path for path in objects for name in symbols(path, "--defined-only")}
needs = {path: {home[name] for name in symbols(path, "--undefined-only") if name in home} for path in objects}
if not any(needs.values()):
    sys.exit("no object needs another")
reach = {path: reachable(path, needs) for path in objects}
circles = {frozenset(other for other in reach[path] if path in reach[other]) for path in objects}
largest = max(circles, key=len)
print(*sorted(largest))
sys.exit(len(largest) > most)
